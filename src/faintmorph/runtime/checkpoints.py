"""A run's finished tasks: in a work folder beside the output, from which a killed run goes on."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.runtime.atomic import atomic_write, real_path, scratch_beside, write_errors
from faintmorph.runtime.errors import InputError, OutputError
from faintmorph.runtime.locks import take_turn

Arrays = dict[str, np.ndarray]  #: what one checkpoint holds

_MANIFEST = "run.json"
_TURN = ".turn"  # the lock by which shards take turns


def work_folder(output: Path) -> Path:
    """Where an output's unfinished run is kept."""
    target = real_path(output) if output.is_symlink() or output.name in ("", "..") else output
    return target.parent / f"{target.name}.work"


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
        self.folder = work_folder(output)
        manifest = json.loads(json.dumps(manifest, default=str))  # as it will be when it is read back
        if self.folder.exists() and not self._is_work_folder():
            raise InputError(self.folder, "is in the way of this run's work folder; move it, or choose another output")
        with write_errors(self.folder):
            self.folder.mkdir(exist_ok=True)
        with self.lock():
            if changes := self._changes(manifest, restart):
                if not restart:
                    raise InputError(
                        self.folder,
                        f"holds an unfinished run, and these have changed since: {changes}. "
                        "Change them back to go on with it, or pass --overwrite to start again",
                    )
                self.notes.append(f"Started again, because these changed: {changes}")
                for file in self.folder.iterdir():
                    if file.name not in (_TURN, _MANIFEST):
                        shutil.rmtree(file) if file.is_dir() else file.unlink()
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

    def _changes(self, manifest: dict[str, Any], restart: bool) -> str:
        """How the manifest differs from that of an earlier run in this folder, or "" if it does not."""
        file = self.folder / _MANIFEST
        if not file.exists():
            return ""
        earlier = None
        with suppress(ValueError):
            earlier = json.loads(file.read_bytes())
        if not isinstance(earlier, dict):
            if not restart:
                raise InputError(
                    file, "is damaged, so the unfinished run cannot go on; pass --overwrite to start again"
                )
            return f"{file} (it was damaged)"
        changed = [key for key in manifest if earlier.get(key) != manifest[key]]
        return "; ".join(f"{key} ({earlier.get(key)} -> {manifest[key]})" for key in changed)

    def get(self, key: str) -> Arrays | None:
        file = self.folder / f"{key}.npz"
        if not file.exists():
            return None
        # Damage can fail in more ways than the readers document. NumPy alone may stop short of a member's checksum.
        with suppress(Exception), file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            if stored.zip.testzip() is None:
                return dict(stored)
        self.notes.append(f"{file} was damaged, so its work is done again.")
        return None

    def put(self, key: str, result: Arrays) -> None:
        with atomic_write(self.folder / f"{key}.npz") as scratch:
            np.savez(scratch, **result)  # type: ignore[arg-type]

    def remove(self, key: str) -> None:
        (self.folder / f"{key}.npz").unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            with write_errors(self.folder):
                stack.enter_context(take_turn(self.folder / _TURN))
            yield

    def discard(self) -> None:
        # It is renamed first, so that a kill leaves no part of it to be taken for a run or for the user's own.
        with suppress(OutputError), scratch_beside(self.folder) as scratch:
            self.folder.rename(scratch)
