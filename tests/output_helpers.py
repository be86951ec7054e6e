"""Looking at what a run has left on disk, and making the disk fail."""

import resource
import sys
from contextlib import contextmanager
from unittest import mock


def contents(folder):
    """Every file under a folder, hidden ones too, with its bytes; and every folder."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@contextmanager
def files_limited_to(size):
    """A write past this many bytes fails, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):  # Python would keep a cut-off .pyc file
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
