"""Putting the tiles' predictions in the order of the catalogue's rows, without holding them all in memory."""

import io
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from faintmorph.inference.model import ModelSettings
from faintmorph.inference.prediction import empty_predictions
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import split_into_tasks

_MOST_IN_MEMORY = 2**27  # bytes: about a million rows
_SPAN_ROWS = 2**16  # few enough to stay in the processor's cache while their columns are made
_WAITING_ROWS = 2**18  # enough for each span of a whole survey to get hundreds, which are written and read as one piece


def _discard(file: BinaryIO) -> None:
    with suppress(OSError):  # closing tries again to write what a full disk has refused
        file.close()


class GatheredPredictions:
    """Rows of `empty_predictions` that are added in any order, and read back one of `spans_of` at a time.

    Many rows wait in a temporary file in `folder`, or else in the system's folder for those. The file has no name, so
    even a run that is killed leaves nothing. `status` and `pixels` (x, y) are those of the rows that are never added.
    """

    def __init__(
        self,
        settings: ModelSettings,
        status: np.ndarray,
        pixels: tuple[np.ndarray, np.ndarray] | None = None,
        folder: Path | None = None,
    ) -> None:
        self._blank, self._pixels, self._folder = empty_predictions(settings, 1), pixels, folder
        self._bytes = np.dtype((np.void, self._blank.itemsize))  # NumPy copies these much faster than records
        self._whole_columns = {"status": status, "psf_origin": np.zeros(len(status), np.uint8)}
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_rows = 0
        self._spans = spans_of(len(status))
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in self._spans]  # each one's place in the file, and rows
        with self._disk_errors():
            fits = len(status) * self._blank.itemsize <= _MOST_IN_MEMORY
            self._file: BinaryIO = io.BytesIO() if fits else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            gigabytes = len(self) * (self._blank.itemsize + 4) / 1e9
            cause = f"cannot hold the {gigabytes:.1f} GB that merging {len(self):,} rows needs: {error.strerror}"
            advice = "" if self._folder else "; TMPDIR chooses another folder"
            raise InputError(self._folder or tempfile.tempdir or "TMPDIR", cause + advice) from error

    def __len__(self) -> int:
        return len(self._whole_columns["status"])

    def add(self, rows: np.ndarray, predictions: np.ndarray) -> None:
        """Set these rows, none of which has been set before."""
        for name, column in self._whole_columns.items():
            column[rows] = predictions[name]
        self._waiting.append((rows, np.asarray(predictions, self._blank.dtype).view(self._bytes)))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= _WAITING_ROWS:
            self._write_waiting()

    def _write_waiting(self) -> None:
        """Append one piece for each span: the places of its rows within the span, and then the rows."""
        if not self._waiting:
            return
        rows, records = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._waiting_rows = [], 0
        order = np.argsort(rows)
        starts = np.searchsorted(rows[order], [span.start for span in self._spans[1:]])
        with self._disk_errors():
            self._file.seek(0, io.SEEK_END)
            for span, pieces, own in zip(self._spans, self._pieces, np.split(order, starts), strict=True):
                if own.size:
                    pieces.append((self._file.tell(), len(own)))
                    self._file.write((rows[own] - span.start).astype(np.int32).data)
                    self._file.write(records.take(own).data)
            self._file.flush()

    def _read(self, count: int, dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self._file.read(count * dtype.itemsize), dtype, count)

    def __getitem__(self, key: slice | str) -> np.ndarray:
        """The rows of one of `spans_of`, or every row's "status" or "psf_origin"."""
        if isinstance(key, str):
            return self._whole_columns[key]
        self._write_waiting()
        records = self._blank.view(self._bytes).repeat(key.stop - key.start)
        predictions = records.view(self._blank.dtype)
        predictions["status"] = self._whole_columns["status"][key]
        if self._pixels is not None:
            with np.errstate(over="ignore"):
                predictions["x"], predictions["y"] = (axis[key] for axis in self._pixels)
        with self._disk_errors():
            for start, count in self._pieces[self._spans.index(key)]:
                self._file.seek(start)
                places = self._read(count, np.dtype(np.int32))
                records.put(places, self._read(count, self._bytes))
        return predictions


def spans_of(count: int) -> list[slice]:
    """The parts in which a catalogue of this many rows is made. Even an empty catalogue has one."""
    return split_into_tasks(count, _SPAN_ROWS) or [slice(0, 0)]
