"""Locks between processes on any hosts that share a folder. They need no `flock`, which some mounts refuse.

A lock is a folder. Whoever wants it puts a file there whose name says who they are, lists the folder, and has the lock
if it holds no living rival's file. A process of this host is known to be dead at once. One of another host is alive
while it keeps touching its file.
"""

import hashlib
import math
import os
import platform
import random
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_SECONDS_BETWEEN_TOUCHES = 2.0
_SECONDS_OF_SILENCE = 15.0  # after which another host's process is taken for dead
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5  # seconds between tries
_START_TIME_ERROR = 2  # seconds; the system gives a process's start only so well
_TICKET = re.compile(r"([\w.-]*)\+(\w+)\+(\d+)\+(\d+)\+(\d+)of(\d+)\+\w+")


class BusyError(OSError):
    """A living process has the lock. The message says which."""


@cache
def _machine() -> str:
    """The same only for processes that see each other's ids. Containers may share a host name, and do not."""
    marks = [platform.node()]
    with suppress(OSError):
        marks += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:12]


def is_running(pid: int, since: float = math.inf) -> bool | None:
    """Whether this machine's process lives. None if the one that has its id is hidden, or began after `since`."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return True if process.create_time() <= since + _START_TIME_ERROR else None
    except psutil.AccessDenied:
        return None
    except psutil.NoSuchProcess:
        return False


class _Holder(NamedTuple):
    """What the name of a file in the lock's folder says."""

    host: str
    machine: str
    pid: int
    since: int  #: by its own clock
    part: int
    parts: int

    @classmethod
    def of(cls, name: str) -> _Holder | None:
        match = _TICKET.fullmatch(name)
        return cls(match[1], match[2], *map(int, match.groups()[2:])) if match else None

    def new_name(self) -> str:
        return f"{self.host}+{self.machine}+{self.pid}+{self.since}+{self.part}of{self.parts}+{os.urandom(4).hex()}"

    def is_alive(self) -> bool | None:
        """None if only its touches can tell: it is on another host, or its id may have gone to a newer process."""
        return is_running(self.pid, self.since) if self.machine == _machine() else None


def _last_touch(file: Path) -> float:
    with file.open("rb") as stream:  # opening makes NFS ask its server, where `stat` may answer from a cache
        return os.fstat(stream.fileno()).st_mtime


class Lock:
    """The lock that is the folder `folder`. Those who ask for different parts (I, N) of one N have it together."""

    def __init__(self, folder: Path, part: tuple[int, int] = (0, 1)) -> None:
        self._folder, self._part = folder, part
        self._own: Path | None = None
        self._seen: dict[str, tuple[float, float]] = {}  # each rival's touch, and when it was first noticed
        self._released = threading.Event()

    def _enter(self) -> Path:
        host = re.sub(r"[^\w.-]", "-", platform.node(), flags=re.ASCII)
        name = _Holder(host, _machine(), os.getpid(), int(time.time()), *self._part).new_name()
        self._own = self._folder / name
        while True:
            with suppress(FileExistsError):
                self._folder.mkdir()
            with suppress(FileNotFoundError):  # the last holder has just removed the folder
                self._own.touch(exist_ok=False)
                return self._own
            if self._folder.is_symlink():
                raise NotADirectoryError(f"{self._folder} is a broken link")

    def _leave(self) -> None:
        if self._own:
            with suppress(OSError):
                self._own.unlink()
            with suppress(OSError):  # others are in it
                self._folder.rmdir()
        self._own = None

    def _others(self) -> dict[Path, _Holder]:
        files = (file for file in self._folder.iterdir() if file != self._own)
        return {file: holder for file in files if (holder := _Holder.of(file.name))}

    def _rivals(self, own: Path) -> dict[_Holder, bool]:
        """Those in the way, and whether each is proved to be alive and to stay. The files of the dead are removed."""
        rivals = {}
        for file, holder in self._others().items():
            if holder.parts == self._part[1] and holder.part != self._part[0]:
                continue
            with suppress(FileNotFoundError):
                touch, alive, earlier = _last_touch(file), holder.is_alive(), self._seen.get(file.name)
                if earlier is None or earlier[0] != touch:
                    self._seen[file.name] = touch, time.monotonic()
                # Both touches are by the file system's clock, so the hosts' clocks need not agree.
                silence = max(_last_touch(own) - touch, time.monotonic() - self._seen[file.name][1])
                if alive is False or (alive is None and silence > _SECONDS_OF_SILENCE):
                    file.unlink()
                else:  # one that was not there on the last try may only be trying, like us
                    rivals[holder] = earlier is not None and (alive or earlier[0] != touch)
        return rivals

    def _keep_touching(self, own: Path) -> None:
        while not self._released.wait(_SECONDS_BETWEEN_TOUCHES):
            with suppress(OSError):
                os.utime(own)

    @contextmanager
    def held(self, patience: float = 0) -> Iterator[None]:
        """Take the lock. Raises `BusyError` if a living process still has it after `patience` seconds."""
        deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
        try:
            while rivals := self._rivals(own := self._enter()):
                self._leave()
                for holder, is_proved in rivals.items():
                    if is_proved and time.monotonic() >= deadline:
                        raise BusyError(f"process {holder.pid} on {holder.host}")
                time.sleep(random.SystemRandom().uniform(pause / 2, pause))
                pause = min(2 * pause, _LONGEST_PAUSE)
            threading.Thread(target=self._keep_touching, args=(own,), daemon=True).start()
            yield
        finally:
            self._released.set()
            self._leave()

    def is_held(self) -> bool:
        """False too if this process stood still for so long that one on another host took it for dead."""
        return self._own is not None and self._own.exists()

    def is_shared(self) -> bool:
        """Whether any other part has the lock too."""
        return bool(self._others())


_turns: set[tuple[int, Path]] = set()  # the threads that have a turn, with its folder


@contextmanager
def take_turn(folder: Path, patience: float = float("inf")) -> Iterator[None]:
    """Wait for the lock that is `folder`, for up to `patience` seconds. A thread that has it may take it again."""
    turn = threading.get_ident(), folder
    if turn in _turns:
        yield
        return
    with Lock(folder).held(patience):
        _turns.add(turn)
        try:
            yield
        finally:
            _turns.discard(turn)
