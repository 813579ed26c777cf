"""What all of our training modules share: the loader, the schedule and where the result goes."""

from pathlib import Path
from typing import Any

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader

from aca_lightning.data import ImageSet
from aca_lightning.errors import InputError
from aca_lightning.models.checkpoints import require_unused


class Training(L.LightningModule):
    """Trains `network` for one cycle of the learning rate, then saves it to the folder `out`."""

    def __init__(self, network: nn.Module, images: ImageSet, out: str | Path, batch_size: int, workers: int) -> None:
        super().__init__()
        self.out = Path(out)
        require_unused(self.out)
        self.network = network.to(memory_format=torch.channels_last)
        self.images, self.batch_size, self.workers = images, batch_size, workers

    def make_optimizer(self) -> torch.optim.Optimizer:
        """An optimiser whose learning rate is the peak of the cycle."""
        raise NotImplementedError

    def save(self) -> None:
        raise NotImplementedError

    def train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(
            self.images,
            self.batch_size,
            shuffle=True,
            drop_last=len(self.images) > self.batch_size,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            collate_fn=_collate,
        )

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer()
        steps = int(self.trainer.estimated_stepping_batches)
        rise = max(1, steps // 4)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / rise, (steps - step) / max(1, steps - rise))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_end(self) -> None:
        if self.trainer.is_global_zero:
            self.save()


def _collate(pairs: list[tuple[torch.Tensor, int]]) -> Any:
    if len({image.shape for image, _ in pairs}) > 1:
        raise InputError("Training needs images of one size. Pass --size.")
    return torch.utils.data.default_collate(pairs)
