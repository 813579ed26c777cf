"""An attack as a batch transform."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from aca_lightning.attacks import ACA, AttackLike, as_attack
from aca_lightning.attacks.goal import Objective, class_tensor
from aca_lightning.attacks.surrogate import Models, members
from aca_lightning.batches import BatchLayout, Key
from aca_lightning.errors import InputError
from aca_lightning.models.classifier import Classifier, Statistic, channel_statistic
from aca_lightning.pixels import checked_pixels

Targets = Key | Callable[[Tensor], Tensor]


class Normalization:
    """Undoes and redoes a loader's `(pixels - mean) / std`."""

    def __init__(self, mean: Statistic | None, std: Statistic | None) -> None:
        if (mean is None) != (std is None):
            raise InputError("Give both the mean= and the std= that the loader normalises with, or neither.")
        self.given = mean is not None
        self.mean = channel_statistic(0.0 if mean is None else mean)
        self.std = channel_statistic(1.0 if std is None else std)
        if not (self.std > 0).all():
            raise InputError(f"std must be positive, not {std}.")

    def undo(self, images: Tensor) -> Tensor:
        """Checked [0, 1] pixels, in float32 or wider."""
        if not self.given or images.ndim != 4 or not images.is_floating_point():
            return checked_pixels(images).to(torch.promote_types(images.dtype, torch.float32))
        if self.mean.shape[1] not in (1, images.shape[1]):
            raise InputError(f"mean= has {self.mean.shape[1]} values, but images have {images.shape[1]} channels.")
        wide = images.to(torch.promote_types(images.dtype, torch.float32))
        rounding = max(1e-3, torch.finfo(images.dtype).eps)
        return checked_pixels(wide * self.std.to(wide) + self.mean.to(wide), rounding, undone=True)

    def redo(self, pixels: Tensor, dtype: torch.dtype) -> Tensor:
        return ((pixels - self.mean.to(pixels)) / self.std.to(pixels)).to(dtype)

    def on_pixels(self, model: nn.Module) -> nn.Module:
        """`model`, which reads the loader's images, as one that reads pixels.

        What `load_classifier` returns reads pixels already, whatever the loader does.
        """
        if not self.given or isinstance(model, Classifier):
            return model
        names = getattr(model, "class_names", None)
        return Classifier(model, mean=self.mean, std=self.std, class_names=names)


class ACATransform:
    """Replaces the images of a batch by adversarial ones. Labels and all else pass through.

    Call it as `transform(images, labels)` or `transform(batch)`, with a tuple, list or dict. It is not a
    module, so keeping it on a LightningModule adds nothing to that module's checkpoints.

    Args:
        attack: An attack or its name. None is `ACA()`.
        model: What to attack. It reads images as the loader yields them, unless `load_classifier` made it.
        mean, std: The normalisation that the loader has applied. Results are normalised the same way.
        targets: For a targeted attack: the batch's key or position for targets, or a function of the labels.
        image_key, label_key: Where the batch holds them, if not first and second, or under a usual name.

    Attributes:
        epoch: Set it to draw fresh randomness. A model that is being fitted supplies its trainer's epoch.
    """

    def __init__(
        self,
        attack: AttackLike | None,
        model: Models,
        *,
        mean: Statistic | None = None,
        std: Statistic | None = None,
        targets: Targets | None = None,
        image_key: Key | None = None,
        label_key: Key | None = None,
    ) -> None:
        if not (targets is None or isinstance(targets, str | int) or callable(targets)):
            raise InputError("targets must be the batch's key or position for them, or a function of the labels.")
        self.attack = ACA() if attack is None else as_attack(attack)
        self.normalization = Normalization(mean, std)
        self._given = members(model)
        self.models = [self.normalization.on_pixels(member) for member in self._given]
        self.layout, self.targets = BatchLayout(image_key, label_key), targets
        self.epoch: int | None = None

    def __call__(self, *inputs: Any) -> Any:
        if get_worker_info() is not None:
            raise InputError(
                "ACATransform cannot run in a DataLoader worker, which would attack a stale copy of the model. "
                "Set num_workers=0, or call it in on_after_batch_transfer."
            )
        batch = inputs[0] if len(inputs) == 1 else inputs
        example = getattr(self._given[0], "example_input_array", None)
        if isinstance(batch, Tensor) and isinstance(example, Tensor) and batch.shape == example.shape:
            return batch  # Lightning's model summary sends this through the transfer hooks.
        images, labels = self.layout.read(batch)
        single = images.ndim == 3
        with torch.inference_mode(False):
            pixels = self.normalization.undo(images[None] if single else images)
            labels = class_tensor(labels, "labels", pixels)
            adversarial = self.attack_pixels(pixels, labels, self.targets_of(batch, labels), self._epoch())
            result = self.normalization.redo(adversarial, images.dtype)
        return self.layout.replace(batch, result[0] if single else result)

    def targets_of(self, batch: Any, labels: Tensor) -> Tensor | None:
        if self.targets is None:
            return None
        found = self.targets(labels) if callable(self.targets) else self.layout.entry(batch, self.targets)
        return class_tensor(found, "targets", labels)

    def attack_pixels(
        self, pixels: Tensor, labels: Tensor, targets: Tensor | None, epoch: int, objective: Objective | None = None
    ) -> Tensor:
        """Runs the attack where the model is, and returns its result to where the pixels are."""
        weights = (p for m in self.models for p in m.parameters())
        device = next(weights, pixels).device
        result = self.attack(self.models, pixels.to(device), labels, targets=targets, objective=objective, epoch=epoch)
        return result.to(pixels.device)

    def _epoch(self) -> int:
        if self.epoch is not None:
            return self.epoch
        trainer = getattr(self._given[0], "_trainer", None)  # The public property raises without one.
        return trainer.current_epoch if trainer is not None and trainer.training else 0
