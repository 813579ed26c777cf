"""What all of our training modules share: the loader, the schedule, resuming, and where the result goes."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

from aca_lightning.data import ImageSet
from aca_lightning.errors import InputError, loading
from aca_lightning.files import FolderLock, is_empty, replacing
from aca_lightning.modules.processes import Processes, Unlock
from aca_lightning.settings import describe, differences

FORMAT_VERSION = 1
_PROGRESS, _STAMP = "progress.ckpt", "aca-lightning/progress"


class _Order(DistributedSampler[int]):
    """A seeded order for each epoch. It leaves out what the epoch that is being resumed has seen."""

    resumed = (0, 0)

    def __iter__(self) -> Iterator[int]:
        epoch, seen = self.resumed
        return islice(super().__iter__(), seen if epoch == self.epoch else 0, None)


class _Loader(DataLoader[Any]):
    """Tells Lightning that it resumes in mid-epoch. `Training` keeps the state itself."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def _identify(images: ImageSet) -> str:
    """All ids and labels, and some pixels unless the data set draws them anew on each read."""
    first, second = (images.sample(64).fingerprint() for _ in range(2))
    listing = [images.size, first == second and first, *((entry.id, entry.label) for entry in images.entries)]
    return sha256(repr(listing).encode()).hexdigest()


class Training(L.LightningModule):
    """Trains `network` for one cycle of the learning rate, then saves it to the folder `out`.

    Until then `out` holds its progress. Fit it as `trainer.fit(module, ckpt_path=module.progress)` to resume.

    Args:
        settings: All that decides the result, beside the images and the trainer. Only an equal run resumes.
    """

    save_every = 100
    """Optimiser steps between saves of the progress. It is saved after each epoch too."""

    def __init__(
        self,
        network: nn.Module,
        images: ImageSet,
        out: str | Path,
        settings: Mapping[str, Any],
        *,
        batch_size: int,
        workers: int,
        seed: int,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        self.out, self.lock = Path(out), FolderLock()
        self._require_usable()
        self.network = network.to(memory_format=torch.channels_last).train()
        self.images, self.batch_size, self.workers, self.seed = images, batch_size, workers, seed
        self._settings = {**describe(settings), "images": _identify(images), "batch_size": batch_size, "seed": seed}
        self._position = (0, 0)  # the epoch, and the batches of it that are done

    def make_optimizer(self) -> torch.optim.Optimizer:
        """An optimiser whose learning rate is the peak of the cycle."""
        raise NotImplementedError

    def save(self) -> None:
        raise NotImplementedError

    def _require_usable(self) -> None:
        if not is_empty(self.out) and not (self.out / _PROGRESS).is_file():
            raise InputError(f"{self.out} already exists and is not empty. Choose another --out, or remove it.")

    @property
    def progress(self) -> Path | None:
        """What an unfinished run left in `out`, if anything."""
        if not (path := self.out / _PROGRESS).is_file():
            return None
        with loading("training progress (delete it to start again)", path):
            if torch.load(path, map_location="meta", weights_only=True)[_STAMP]["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer aca-lightning. Upgrade to resume it.")
        return path

    def configure_callbacks(self) -> list[L.Callback]:
        return [Unlock(self.lock)]

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        trainer = self.trainer
        if trainer.max_steps == -1 and trainer.max_epochs in (None, -1):
            raise InputError("The learning rate's schedule needs an end. Set the trainer's max_epochs or max_steps.")
        names = "max_epochs", "max_steps", "accumulate_grad_batches", "limit_train_batches", "world_size"
        self._settings |= {name: getattr(trainer, name) for name in names}
        Processes(trainer).once(self._claim)

    def on_fit_start(self) -> None:
        if self._position == (0, 0) and self.progress:
            raise InputError(f"{self.out} holds an unfinished run. Resume it: trainer.fit(m, ckpt_path=m.progress).")

    def _claim(self) -> None:
        self.lock.acquire(self.out)
        self._require_usable()

    def train_dataloader(self) -> DataLoader[Any]:
        order = _Order(self.images, self.trainer.world_size, self.global_rank, seed=self.seed)
        epoch, done = self._position
        order.epoch, order.resumed = epoch, (epoch, done * self.batch_size)
        return _Loader(
            self.images,
            self.batch_size,
            sampler=order,
            drop_last=len(order) > self.batch_size,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            collate_fn=collate,
        )

    def rate(self, step: int, steps: int) -> float:
        """The learning rate as a share of its peak, which comes after a quarter of the steps."""
        rise = max(1, steps // 4)
        return min((step + 1) / rise, (steps - step) / max(1, steps - rise))

    def configure_optimizers(self) -> Any:
        optimizer, steps = self.make_optimizer(), int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.rate(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        trainer, done = self.trainer, batch_idx + 1
        stepped = done % trainer.accumulate_grad_batches == 0
        if stepped and self.global_step % self.save_every == 0 and done < trainer.num_training_batches:
            self._save_progress(self.current_epoch, done)

    def on_train_epoch_end(self) -> None:
        if self.trainer.is_last_batch and not self.trainer.should_stop:
            self._save_progress(self.current_epoch + 1, 0)

    def _save_progress(self, *position: int) -> None:
        self._position = position  # type: ignore[assignment]
        if not self.trainer.is_global_zero:
            return self.trainer.save_checkpoint(self.out / _PROGRESS, weights_only=False)  # It writes nothing.
        with replacing(self.out / _PROGRESS) as scratch:
            self.trainer.save_checkpoint(scratch, weights_only=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        settings = json.dumps(self._settings)
        checkpoint[_STAMP] = {"format_version": FORMAT_VERSION, "settings": settings, "position": self._position}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.state.fn != "fit":
            return
        settings = json.loads(checkpoint[_STAMP]["settings"]), json.loads(json.dumps(self._settings))
        if changed := list(differences(*settings)):
            raise InputError(
                f"{self.out} holds an unfinished run with other settings: {'; '.join(changed[:3])}. Choose another "
                "--out, or repeat that run's settings to resume it."
            )
        self._position = checkpoint[_STAMP]["position"]

    def on_fit_end(self) -> None:
        """Unlike `on_train_end`, this is called too when a run resumes after its last step."""
        if not self.trainer.is_global_zero:
            return
        if not all(weight.isfinite().all() for weight in self.network.parameters()):
            raise InputError(f"Training diverged: the weights hold NaN. Lower the learning rate; remove {self.out}.")
        self.save()
        (self.out / _PROGRESS).unlink(missing_ok=True)


def collate(pairs: list[tuple[torch.Tensor, int]]) -> Any:
    if len({image.shape for image, _ in pairs}) > 1:
        raise InputError("Training needs images of one size. Pass --size.")
    return torch.utils.data.default_collate(pairs)
