"""Writing files so that a kill, a full disk or a second run never spoils one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from aca_lightning.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def is_empty(folder: Path) -> bool:
    """Whether a folder can be made here, or holds only hidden files such as our lock."""
    if blocker := next((parent for parent in folder.parents if parent.is_file()), None):
        raise InputError(f"{blocker} is a file, so {folder} cannot be made. Choose another --out.")
    return not folder.exists() or (folder.is_dir() and all(entry.name.startswith(".") for entry in folder.iterdir()))


class FolderLock:
    """Keeps a second run out of a folder. A killed process lets go of it."""

    _lock: Any = None

    def acquire(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {folder}. Wait, or choose another --out.") from None
        self._lock = lock
        for scratch in folder.rglob(f".{'?' * 32}.tmp"):  # what a killed process was writing
            scratch.unlink()

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
        self._lock = None
