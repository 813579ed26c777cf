"""What an attack is after: away from the label, or toward a target."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.errors import InputError
from aca_lightning.metrics.outcomes import is_success, predict

Loss = Literal["margin", "hard_margin", "cross_entropy"]
Objective = Callable[[Tensor], Tensor]
"""Maps (N, classes) logits to the (N,) values that a gradient attack raises."""


def class_tensor(values: Any, name: str, images: Tensor) -> Tensor:
    """A fresh (N,) int64 tensor on the images' device."""
    try:
        classes = torch.as_tensor(values, device=images.device)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be whole class indices, one per image: {error}.") from error
    if classes.numel() != len(images) or (classes.is_floating_point() and classes.frac().any()):
        raise InputError(
            f"{name} must be {len(images)} whole class indices, one per image, not a {classes.dtype} tensor "
            f"of shape {tuple(classes.shape)}. For one-hot or soft labels pass their argmax, and apply MixUp "
            "or CutMix after the attack."
        )
    return classes.reshape(-1).long().clone()


class Goal:
    def __init__(self, images: Tensor, labels: Any, targets: Any, objective: Objective | None) -> None:
        self.labels = class_tensor(labels, "labels", images)
        self.targets = None if targets is None else class_tensor(targets, "targets", images)
        self.objective, self.batch_size = objective, len(images)
        self.rows = torch.arange(len(images), device=images.device)  # in the caller's batch
        self._ranges = {"labels": torch.stack(self.labels.aminmax()).tolist()}
        if self.targets is not None:
            self._ranges["targets"] = torch.stack(self.targets.aminmax()).tolist()
            if same := (self.targets == self.labels).nonzero().flatten().tolist():
                raise InputError(
                    f"The target equals the label for the images at {same[:10]}, so there is nothing to "
                    "attack. Choose other targets, or leave targets out for an untargeted attack."
                )

    def part(self, rows: slice | Tensor) -> Self:
        """The goal for some of these images."""
        part = copy(self)
        part.rows, part.labels = self.rows[rows], self.labels[rows]
        part.targets = None if self.targets is None else self.targets[rows]
        return part

    def check(self, logits: Tensor) -> None:
        classes = logits.shape[1]
        for name, (low, high) in self._ranges.items():
            if low < 0 or high >= classes:
                raise InputError(
                    f"{name} range from {low} to {high}, but the model has {classes} classes, counted from "
                    f"0 to {classes - 1}. Subtract 1 from {name} that count from 1, or use the right model."
                )

    def loss(self, logits: Tensor, kind: Loss) -> Tensor:
        """Per image; higher is closer to the goal."""
        self.check(logits)
        if self.objective is not None:
            whole = logits.new_zeros(self.batch_size, logits.shape[1])  # It may hold tensors for the whole batch.
            whole[self.rows] = logits
            values = self.objective(whole)
            if values.shape != (self.batch_size,):
                raise InputError("An objective must return one value per image. Use reduction='none' in its loss.")
            return values[self.rows]
        classes, sign = (self.labels, 1) if self.targets is None else (self.targets, -1)
        if kind == "cross_entropy":
            return sign * F.cross_entropy(logits, classes, reduction="none")
        others = logits.scatter(1, classes[:, None], -torch.inf)
        # Among many classes, pulling toward all likely ones transfers better, so the maximum is soft.
        softness = math.log10(logits.shape[1])
        others = others.amax(1) if kind == "hard_margin" else softness * (others / softness).logsumexp(1)
        return sign * (others - logits.gather(1, classes[:, None])[:, 0])

    def reached(self, logits: Tensor) -> Tensor:
        """Which images reach the goal, given (N, classes) logits, or on all of (models, N, classes)."""
        if logits.ndim == 3:
            return torch.stack([*map(self.reached, logits)]).all(0)
        self.check(logits)
        return is_success(predict(logits), self.labels, self.targets)
