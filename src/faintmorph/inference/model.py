"""The model folder: settings in model.json, and the ensemble in ONNX."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

FORMAT_VERSION = 1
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
class Calibration:
    """A logit is multiplied by `slope` and added to `intercept`, both interpolated in log S/N."""

    snr: list[float] = field(default_factory=lambda: [1.0])
    slope: list[float] = field(default_factory=lambda: [1.0])
    intercept: list[float] = field(default_factory=lambda: [0.0])

    def __call__(self, logits: np.ndarray, snr: np.ndarray) -> np.ndarray:
        """Probabilities, from logits (n, member)."""
        at, knots = np.log(np.maximum(snr, 1e-3), dtype=float), np.log(self.snr)
        scaled = logits * np.interp(at, knots, self.slope)[:, None] + np.interp(at, knots, self.intercept)[:, None]
        return (0.5 + 0.5 * np.tanh(scaled / 2)).astype(np.float32)


@dataclass(frozen=True)
class ModelSettings:
    """The content of model.json. docs/model-format.md describes each field."""

    recipe: str
    input: InputSettings
    members: int
    heads: list[str]
    thresholds: dict[str, float]
    calibration: dict[str, Calibration]
    bands: str = "any"
    min_snr: float = 12.0
    min_radius_pixels: float = 2.0
    confusion: dict[str, list[list[list[int]]]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        text = re.sub(r"\[\n[-\d\s,.e]+\]", lambda row: json.dumps(json.loads(row[0])), json.dumps(content, indent=1))
        (folder / SETTINGS_FILE).write_text(text + "\n", "utf-8")


class Model:
    """A model folder, opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            text = (folder / SETTINGS_FILE).read_bytes()
            content = json.loads(text)
            if (version := content.pop("format_version")) > FORMAT_VERSION:
                cause = f"has model format {version}, and this faintmorph reads up to {FORMAT_VERSION}; upgrade it"
                raise InputError(folder, cause)
            content["input"] = InputSettings(**content["input"])
            content["calibration"] = {name: Calibration(**each) for name, each in content["calibration"].items()}
            self.settings = ModelSettings(**content)
            self._onnx = (folder / ONNX_FILE).read_bytes()
        except InputError:
            raise
        except OSError as error:
            raise InputError(folder, f"is not a model folder: {Path(error.filename).name}: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(folder / SETTINGS_FILE, f"is damaged ({error!r})") from error
        self.hash = hashlib.sha256(json.dumps(json.loads(text)).encode() + self._onnx).hexdigest()[:16]

    @cached_property
    def session(self) -> Any:
        """The ONNX session: one thread, since tiles run in parallel, and a GPU if onnxruntime has one."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        gpus = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "ROCM"))]
        providers = [(name, {"use_tf32": 0} if name.startswith("CUDA") else {}) for name in gpus]
        try:
            return onnxruntime.InferenceSession(self._onnx, options, providers=[*providers, "CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise InputError(self.folder / ONNX_FILE, f"is damaged ({error})") from error

    def logits(self, views: np.ndarray) -> np.ndarray:
        """The raw outputs, (n, member, head)."""
        batch = _BATCH if self.session.get_providers()[0].startswith("CPU") else 256
        padded = np.concatenate([views, np.zeros((-len(views) % batch, *views.shape[1:]), np.float32)])
        parts = [self.session.run(None, {"images": padded[at : at + batch]})[0] for at in range(0, len(padded), batch)]
        return np.concatenate(parts)[: len(views)]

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
