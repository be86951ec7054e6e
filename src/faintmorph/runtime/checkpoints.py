"""A run's finished tasks: in a work folder beside the output, from which a killed run goes on."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import InputError

Arrays = dict[str, np.ndarray]  #: what one checkpoint holds

_MANIFEST = "run.json"


class Checkpoints:
    """Keeps results in memory: for a run with no output file, or with too little work to be worth resuming."""

    def __init__(self) -> None:
        self._results: dict[str, Arrays] = {}
        self.notes: list[str] = []  #: lines for the run's summary

    def get(self, key: str) -> Arrays | None:
        """The result under this key, or None if it is absent or damaged."""
        return self._results.get(key)

    def put(self, key: str, result: Arrays) -> None:
        """Keep a result, in place of any under this key."""
        self._results[key] = result

    def remove(self, key: str) -> None:
        """Forget a result, if there is one."""
        self._results.pop(key, None)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep the run's other shards waiting, as is needed while results are merged."""
        yield

    def discard(self) -> None:
        """Delete what was saved on disk, once the output is safely written."""


class FolderCheckpoints(Checkpoints):
    """One file for each task. `manifest` holds everything that the results depend on."""

    def __init__(self, output: Path, manifest: dict[str, Any], *, restart: bool) -> None:
        super().__init__()
        self.folder = output.with_name(output.name + ".work")
        manifest = json.loads(json.dumps(manifest, default=str))  # as it will be when it is read back
        if self.folder.exists() and not self._is_work_folder():
            raise InputError(self.folder, "is in the way of this run's work folder; move it, or choose another output")
        self.folder.mkdir(exist_ok=True)
        with self.lock():
            if changes := self._changes(manifest):
                if not restart:
                    raise InputError(
                        self.folder,
                        f"holds an unfinished run, and these have changed since: {changes}. "
                        "Change them back to go on with it, or pass --overwrite to start again",
                    )
                self.notes.append(f"Started again, because these changed: {changes}")
                for file in self.folder.glob("*.np[yz]"):
                    file.unlink()
            with atomic_write(self.folder / _MANIFEST) as scratch:
                scratch.write_text(json.dumps(manifest, indent=1), "utf-8")

    def _is_work_folder(self) -> bool:
        """Whether the folder holds only what a run puts there, so that deleting it loses nothing of the user's."""
        if not self.folder.is_dir():
            return False
        names = {file.name for file in self.folder.iterdir() if not file.name.startswith(".")}
        if not names:
            return True
        return _MANIFEST in names and all(name.endswith((".npz", ".npy")) for name in names - {_MANIFEST})

    def _changes(self, manifest: dict[str, Any]) -> str:
        """How the manifest differs from that of an earlier run in this folder, or "" if it does not."""
        try:
            earlier = json.loads((self.folder / _MANIFEST).read_bytes())
        except FileNotFoundError:
            return ""
        changed = [key for key in manifest if earlier.get(key) != manifest[key]]
        return "; ".join(f"{key} ({earlier.get(key)} -> {manifest[key]})" for key in changed)

    def get(self, key: str) -> Arrays | None:
        try:
            with np.load(self.folder / f"{key}.npz", allow_pickle=False) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None

    def put(self, key: str, result: Arrays) -> None:
        with atomic_write(self.folder / f"{key}.npz") as scratch:
            np.savez(scratch, **result)  # type: ignore[arg-type]

    def remove(self, key: str) -> None:
        (self.folder / f"{key}.npz").unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(self.folder / ".lock"):
            yield

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
