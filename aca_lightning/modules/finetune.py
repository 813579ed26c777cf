"""Training a classifier."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.data import open_images
from aca_lightning.errors import InputError, unknown_name
from aca_lightning.models.checkpoints import write_checkpoint
from aca_lightning.models.cifar import ARCHITECTURES
from aca_lightning.models.classifier import Classifier
from aca_lightning.modules.training import Training

_MEAN, _STD = 0.5, 0.25


def shift_and_flip(images: Tensor) -> Tensor:
    """Shift each image by up to an eighth of its size, and mirror half of them."""
    count, _, height, width = images.shape
    pad, device = min(height, width) // 8, images.device
    padded = F.pad(images, (pad,) * 4, mode="reflect").permute(0, 2, 3, 1)
    top, left = torch.randint(2 * pad + 1, (2, count, 1), device=device)
    rows, columns = top + torch.arange(height, device=device), left + torch.arange(width, device=device)
    columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    batch = torch.arange(count, device=device)
    return padded[batch[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


class FineTuning(Training):
    """Trains a classifier with SGD, and saves a folder that `load_classifier` reads.

    Args:
        model: The architecture: cifar/resnet, cifar/vgg, cifar/densenet or cifar/googlenet.
        data: Labelled images of one size, in any form that evaluation accepts.
        out: A new folder for the checkpoint.
        batch_size: Images per step and process.
        learning_rate: The peak, reached after a quarter of the steps.
        weight_decay: On every parameter.
        label_smoothing: The share of each label that is spread over all classes.
        workers: Processes that read images.
    """

    def __init__(
        self,
        model: str,
        data: Any,
        out: str | Path,
        *,
        batch_size: int = 128,
        learning_rate: float = 0.2,
        weight_decay: float = 5e-4,
        label_smoothing: float = 0.0,
        workers: int = 0,
    ) -> None:
        if model not in ARCHITECTURES:
            raise unknown_name("architecture", model, ARCHITECTURES)
        images = open_images(data, training=True)
        if not images.labelled:
            raise InputError("Training needs labels: use class folders, a label file or a labelled data set.")
        names = images.class_names
        classes = len(names) if names else 1 + max(entry.label for entry in images.entries)
        size = list(images[0][0].shape[1:])
        preprocessing: dict[str, Any] = {"size": size, "mean": _MEAN, "std": _STD, "class_names": names}
        classifier = Classifier(ARCHITECTURES[model](classes), **preprocessing)
        super().__init__(classifier, images, out, batch_size, workers)
        self.config = {"architecture": model, "classes": classes, "preprocessing": preprocessing}
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.label_smoothing = label_smoothing

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        images, labels = batch
        return (shift_and_flip(images) if self.trainer.training else images), labels

    def training_step(self, batch: Any) -> Tensor:
        images, labels = batch
        loss = F.cross_entropy(self(images), labels, label_smoothing=self.label_smoothing)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            self.parameters(), self.learning_rate, momentum=0.9, weight_decay=self.weight_decay, nesterov=True
        )

    def save(self) -> None:
        write_checkpoint(self.out, "classifier", self.network.get_submodule("network"), **self.config)
