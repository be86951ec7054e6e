"""The model folder: settings in model.json, and the ensemble in ONNX."""

import hashlib
import json
import math
import re
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.inference.output_kinds import Calibration, Output, YesNo
from faintmorph.inference.outputs import IMPOSTOR, SCHEMES, check_outputs, output_from_json, output_to_json
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "data" / "model"
SETTINGS_FILE, ONNX_FILE = "model.json", "ensemble.onnx"
WEIGHTS_FILE, TRAINED_ON_FILE = "weights.safetensors", "trained_on.npy"

CONFUSION_SNR = (45, 80, 150, 300)
CONFUSION_SHAPE = (len(CONFUSION_SNR) + 1, 2, 8)  #: S/N, true class, probability

_BATCH = 8  # always filled, so that a galaxy's result cannot depend on how many others are in its batch


def confusion_cells(snr: np.ndarray, p_ltg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins of S/N and of probability in which `ModelSettings.confusion` counts galaxies."""
    return np.digitize(snr, CONFUSION_SNR), np.clip(
        (p_ltg * CONFUSION_SHAPE[2]).astype(np.intp), 0, CONFUSION_SHAPE[2] - 1
    )


@dataclass(frozen=True)
class ModelSettings:
    """The content of model.json. docs/model-format.md describes each field."""

    recipe: str
    input: InputSettings
    members: int
    outputs: list[Output]
    bands: str = "any"
    min_snr: float = 12.0
    min_measured_snr: float = 0.0
    min_radius_pixels: float = 2.0
    confusion: dict[str, list[list[list[int]]]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_outputs(self.outputs)

    def yes_no(self, name: str) -> YesNo:
        """The yes/no output of this name."""
        return next(output for output in self.outputs if output.name == name and isinstance(output, YesNo))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ModelSettings":
        """The settings in a parsed model.json, of this format or an earlier one."""
        fields = {key: value for key, value in content.items() if key != "format_version"}
        if content["format_version"] == 1:
            outputs = _format_1_outputs(fields.pop("heads"), fields.pop("thresholds"), fields.pop("calibration"))
        else:
            outputs = [output_from_json(entry) for entry in fields["outputs"]]
        fields.update(input=InputSettings(**fields["input"]), outputs=outputs)
        return cls(**fields)

    def write(self, folder: Path) -> None:
        """Write model.json, with each list of numbers on one line."""
        content = {"format_version": FORMAT_VERSION, **asdict(self), "outputs": list(map(output_to_json, self.outputs))}
        text = re.sub(r"\[\n[-\d\s,.e]+\]", lambda row: json.dumps(json.loads(row[0])), json.dumps(content, indent=1))
        (folder / SETTINGS_FILE).write_text(text + "\n", "utf-8")


def _format_1_outputs(heads: list[str], thresholds: dict[str, float], calibration: dict[str, Any]) -> list[Output]:
    """Format 1 named its outputs from a fixed set, and gave the impostors' threshold as a logit."""
    outputs: dict[str, Output] = {
        scheme.name: replace(
            scheme, threshold=thresholds[scheme.name], calibration=Calibration(**calibration[scheme.name])
        )
        for scheme in SCHEMES
    }
    if IMPOSTOR.name in heads:
        outputs[IMPOSTOR.name] = replace(IMPOSTOR, threshold=1 / (1 + math.exp(-thresholds[IMPOSTOR.name])))
    return [outputs[name] for name in heads]


class Model:
    """A model folder, opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            content = json.loads((folder / SETTINGS_FILE).read_bytes())
            if (version := content["format_version"]) > FORMAT_VERSION:
                cause = f"has model format {version}, and this faintmorph reads up to {FORMAT_VERSION}; upgrade it"
                raise InputError(folder, cause)
            self.settings = ModelSettings.from_json(content)
            self._onnx = (folder / ONNX_FILE).read_bytes()
        except InputError:
            raise
        except OSError as error:
            raise InputError(folder, f"is not a model folder: {Path(error.filename).name}: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(folder / SETTINGS_FILE, f"is damaged ({error!r})") from error
        self.hash = hashlib.sha256(json.dumps(content).encode() + self._onnx).hexdigest()[:16]

    @cached_property
    def session(self) -> Any:
        """The ONNX session: one thread, since tiles run in parallel, and a GPU if onnxruntime has one.

        It is tried on one blank image, so that a graph that does not fit model.json is refused before any tile is read.
        """
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        gpus = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "ROCM"))]
        providers = [(name, {"use_tf32": 0} if name.startswith("CUDA") else {}) for name in gpus]
        try:
            session = onnxruntime.InferenceSession(self._onnx, options, providers=[*providers, "CPUExecutionProvider"])
            logits = session.run(None, {"images": np.zeros((1, *self.settings.input.shape), np.float32)})[0]
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise InputError(self.folder / ONNX_FILE, f"is damaged ({error})") from error
        declared = (self.settings.members, sum(output.heads for output in self.settings.outputs))
        if logits.shape[1:] != declared:
            cause = f"declares {declared} members and raw outputs, but {ONNX_FILE} gives {logits.shape[1:]}"
            raise InputError(self.folder / SETTINGS_FILE, cause)
        return session

    def logits(self, network_input: np.ndarray) -> np.ndarray:
        """The raw outputs, (n, member, head)."""
        batch = _BATCH if self.session.get_providers()[0].startswith("CPU") else 256
        parts = [network_input[at : at + batch] for at in range(0, len(network_input), batch)]
        if missing := batch - len(parts[-1]):
            parts[-1] = np.concatenate([parts[-1], np.zeros((missing, *network_input.shape[1:]), np.float32)])
        return np.concatenate([self.session.run(None, {"images": part})[0] for part in parts])[: len(network_input)]

    def trained_on(self) -> np.ndarray:
        """The fingerprints of the ids and files that the model was trained or tuned on."""
        try:
            return np.asarray(np.load(self.folder / TRAINED_ON_FILE, allow_pickle=False))
        except (OSError, ValueError) as error:
            raise InputError(self.folder / TRAINED_ON_FILE, f"cannot be read ({error})") from error


@lru_cache(maxsize=4)
def _open(folder: Path, _changed: tuple[int, ...]) -> Model:
    return Model(folder)


def load_model(folder: PathLike | None = None) -> Model:
    """A model, by default the shipped one. It is opened once for each process, unless its files change."""
    path = Path(SHIPPED if folder is None or str(folder) == "shipped" else folder).absolute()
    files = (path / SETTINGS_FILE, path / ONNX_FILE)
    return _open(path, tuple(file.stat().st_mtime_ns for file in files if file.is_file()))
