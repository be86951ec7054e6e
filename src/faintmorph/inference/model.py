"""The model folder: settings in model.json, and the ensemble in ONNX."""

import hashlib
import json
import math
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.inference.output_kinds import MAX_MEMBERS, Calibration, Output, YesNo
from faintmorph.inference.outputs import IMPOSTOR, SCHEMES, check_outputs, output_from_json, output_to_json
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.inference.typed_json import dataclass_from, typed
from faintmorph.runtime.errors import InputError, SettingError, require_choice
from faintmorph.runtime.paths import PathLike

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "data" / "model"
SETTINGS_FILE, ONNX_FILE = "model.json", "ensemble.onnx"
WEIGHTS_FILE, TRAINED_ON_FILE = "weights.safetensors", "trained_on.npy"

CONFUSION_SNR = (45, 80, 150, 300)
CONFUSION_SHAPE = (len(CONFUSION_SNR) + 1, 2, 8)  #: S/N, true class, probability

_MOST_BYTES = {SETTINGS_FILE: 4 * 10**6, ONNX_FILE: 500 * 10**6}  # each worker holds both in memory
_LARGEST_COUNT = 10**9  # of galaxies in a bin of `confusion`
_BATCH = 8  # always filled, so that a galaxy's result cannot depend on how many others are in its batch


def confusion_cells(snr: np.ndarray, p_ltg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins of S/N and of probability in which `ModelSettings.confusion` counts galaxies."""
    return np.digitize(snr, CONFUSION_SNR), np.clip(
        (p_ltg * CONFUSION_SHAPE[2]).astype(np.intp), 0, CONFUSION_SHAPE[2] - 1
    )


def _is_confusion(counts: list[list[list[int]]]) -> bool:
    shapes = {(len(counts), len(classes), len(row)) for classes in counts for row in classes or [[]]}
    values = (count for classes in counts for row in classes for count in row)
    return shapes == {CONFUSION_SHAPE} and all(0 <= count <= _LARGEST_COUNT for count in values)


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
        require_choice("recipe", self.recipe, ("default", "paper"))
        if not 1 <= self.members <= MAX_MEMBERS:
            raise SettingError(f"members must be from 1 to {MAX_MEMBERS}")
        check_outputs(self.outputs)
        for name in ("min_snr", "min_measured_snr", "min_radius_pixels"):
            if getattr(self, name) < 0:
                raise SettingError(f"{name} must be 0 or more")
        for name, counts in self.confusion.items():
            if not _is_confusion(counts):
                raise SettingError(
                    f"confusion.{name} must be counts from 0 to {_LARGEST_COUNT:,}, shaped {CONFUSION_SHAPE}"
                )

    def yes_no(self, name: str) -> YesNo:
        """The yes/no output of this name."""
        return next(output for output in self.outputs if output.name == name and isinstance(output, YesNo))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> ModelSettings:
        """The settings in a parsed model.json, of this format or an earlier one. Raises `SettingError`."""
        fields = dict(typed(dict[str, Any], content, "the whole file"))
        version = typed(int, fields.pop("format_version", None), "format_version")
        if not 1 <= version <= FORMAT_VERSION:
            advice = "; upgrade it" if version > FORMAT_VERSION else ""
            raise SettingError(f"has model format {version}, and this faintmorph reads 1 to {FORMAT_VERSION}{advice}")
        if version == 1:
            own = {name: fields.pop(name) for name in _Format1.__annotations__ if name in fields}
            outputs = dataclass_from(_Format1, own).outputs()
        else:
            entries = typed(list[dict[str, Any]], fields.pop("outputs", None), "outputs")
            outputs = [output_from_json(entry, f"outputs[{index}]") for index, entry in enumerate(entries)]
        return dataclass_from(cls, fields, outputs=outputs)

    def write(self, folder: Path) -> None:
        """Write model.json, with each list of numbers on one line."""
        content = {"format_version": FORMAT_VERSION, **asdict(self), "outputs": list(map(output_to_json, self.outputs))}
        text = re.sub(r"\[\n[-\d\s,.e]+\]", lambda row: json.dumps(json.loads(row[0])), json.dumps(content, indent=1))
        (folder / SETTINGS_FILE).write_text(text + "\n", "utf-8")


@dataclass(frozen=True)
class _Format1:
    """Format 1 named its outputs from a fixed set, and gave the impostors' threshold as a logit."""

    heads: list[str]
    thresholds: dict[str, float]
    calibration: dict[str, Calibration]

    def outputs(self) -> list[Output]:
        known = {output.name: output for output in (*SCHEMES, IMPOSTOR)}
        outputs: list[Output] = []
        for name in self.heads:
            require_choice("head", name, known)
            if name not in self.thresholds or (name != IMPOSTOR.name and name not in self.calibration):
                raise SettingError(f"the head {name} lacks its entry in thresholds or in calibration")
            threshold = self.thresholds[name]
            if name == IMPOSTOR.name:
                outputs.append(replace(IMPOSTOR, threshold=0.5 + 0.5 * math.tanh(threshold / 2)))
            else:
                outputs.append(replace(known[name], threshold=threshold, calibration=self.calibration[name]))
        return outputs


def _read(folder: Path, name: str) -> bytes:
    path, limit = folder / name, _MOST_BYTES[name]
    try:
        if path.stat().st_size > limit:
            raise InputError(path, f"is larger than the limit of {limit // 10**6} MB")
        if not path.is_file():
            raise InputError(path, "is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(folder, f"is not a model folder: {name}: {error.strerror}") from error


class Model:
    """A model folder, opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        text = _read(folder, SETTINGS_FILE)
        try:
            content = json.loads(text)
            digest = hashlib.sha256(json.dumps(content).encode())
        except (ValueError, RecursionError) as error:
            raise InputError(folder / SETTINGS_FILE, f"is damaged ({error})") from error
        try:
            self.settings = ModelSettings.from_json(content)
        except SettingError as error:
            raise InputError(folder / SETTINGS_FILE, error) from error
        self._onnx = _read(folder, ONNX_FILE)
        digest.update(self._onnx)
        self.hash = digest.hexdigest()[:16]

    @cached_property
    def session(self) -> Any:
        """The ONNX session: one thread, since tiles run in parallel, and a GPU if onnxruntime has one.

        It is tried on one batch, so that a graph that is damaged or does not fit model.json is refused at once.
        """
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        gpus = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "ROCM"))]
        providers = [(name, {"use_tf32": 0} if name.startswith("CUDA") else {}) for name in gpus]
        shape = self.settings.input.shape
        try:
            session = onnxruntime.InferenceSession(
                self._onnx, options, providers=[*providers, "CPUExecutionProvider"], enable_fallback=bool(gpus)
            )
            taken = tuple(session.get_inputs()[0].shape[1:])
            if all(isinstance(length, int) for length in taken):
                self._require_same("an input shaped", shape, "takes", taken)
            logits = np.asarray(session.run(None, {"images": np.ones((_BATCH, *shape), np.float32)})[0])
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise InputError(self.folder / ONNX_FILE, f"is damaged ({error})") from error
        if logits.shape[:1] != (_BATCH,) or logits.dtype.kind != "f" or not np.isfinite(logits).all():
            raise InputError(self.folder / ONNX_FILE, "is damaged (it does not give finite numbers for each image)")
        declared = (self.settings.members, sum(output.heads for output in self.settings.outputs))
        self._require_same("members and raw outputs", declared, "gives", logits.shape[1:])
        return session

    def _require_same(self, what: str, declared: tuple[int, ...], verb: str, found: tuple[int, ...]) -> None:
        if declared != found:
            raise InputError(self.folder / SETTINGS_FILE, f"declares {what} {declared}, but {ONNX_FILE} {verb} {found}")

    def logits(self, network_input: np.ndarray) -> np.ndarray:
        """The raw outputs, (n, member, head)."""
        batch = _BATCH if self.session.get_providers()[0].startswith("CPU") else 256
        parts = [network_input[at : at + batch] for at in range(0, len(network_input), batch)]
        if missing := batch - len(parts[-1]):
            parts[-1] = np.concatenate([parts[-1], np.zeros((missing, *network_input.shape[1:]), np.float32)])
        return np.concatenate([self.session.run(None, {"images": part})[0] for part in parts])[: len(network_input)]

    def trained_on(self) -> np.ndarray:
        """The fingerprints of the ids and files that the model was trained or tuned on."""
        path = self.folder / TRAINED_ON_FILE
        try:
            mapped = np.lib.format.open_memmap(path, "r")  # which holds the header's shape against the file's size
        except Exception as error:  # NumPy parses the header as Python, and so raises errors of many kinds
            raise InputError(path, f"cannot be read ({error})") from error
        if mapped.ndim != 1 or mapped.dtype.str[1:] != "u8":
            raise InputError(path, f"must be a list of uint64, not {mapped.dtype} shaped {mapped.shape}")
        return np.array(mapped)


@lru_cache(maxsize=4)
def _open(folder: Path, _versions: tuple[tuple[int, int], ...]) -> Model:
    model = Model(folder)
    if folder != SHIPPED:
        model.session  # noqa: B018  (a damaged model is reported now, and not by every task)
    return model


def load_model(folder: PathLike | None = None) -> Model:
    """A model, by default the shipped one. It is opened and checked once for each process, unless its files change."""
    path = Path(SHIPPED if folder is None or str(folder) == "shipped" else folder).absolute()
    versions = []
    for name in (SETTINGS_FILE, ONNX_FILE):
        with suppress(OSError):  # `Model` gives the cause
            status = (path / name).stat()
            versions.append((status.st_mtime_ns, status.st_size))
    return _open(path, tuple(versions))
