"""The few moments at which the processes of a run wait for one another, or for another run."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import lightning as L
from torch import distributed

from aca_lightning.errors import InputError
from aca_lightning.files import FolderLock


class Unlock(L.Callback):
    """Releases a folder however the run ends."""

    def __init__(self, lock: FolderLock) -> None:
        self.lock = lock

    def teardown(self, trainer: L.Trainer, pl_module: Any, stage: str) -> None:
        self.lock.release()

    def on_exception(self, trainer: L.Trainer, pl_module: Any, exception: BaseException) -> None:
        self.lock.release()


class Processes:
    """Has a process group of its own: one slow batch can outlast Lightning's half-hour timeout."""

    def __init__(self, trainer: L.Trainer) -> None:
        self.first = trainer.is_global_zero
        self.group: Any = distributed.new_group(timeout=timedelta(days=7)) if trainer.world_size > 1 else None

    def once(self, task: Callable[[], Any]) -> Any:
        """When all have arrived, run `task` on the first, and hand its result or its refusal to all."""
        if self.group is None:
            return task()
        distributed.barrier(self.group)
        outcome: list[Any] = [None]
        try:
            outcome = [task() if self.first else None]
        except InputError as error:
            outcome = [error]
        distributed.broadcast_object_list(outcome, 0, self.group)
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]
