"""Norm-bounded attacks: FGSM (Goodfellow et al., 2015), PGD (Madry et al., 2018), MI-FGSM (Dong et al., 2018)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal, Loss
from aca_lightning.attacks.steps import Norm, accumulate, ascend, project
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.pixels import quantize
from aca_lightning.randomness import Draws


def _rounded_in_box(images: Tensor, delta: Tensor, radius: float) -> Tensor:
    """Where rounding to 8 bits would pass the radius, round toward the source instead."""
    nearest = quantize(images + delta)
    change = nearest - images
    inward = nearest - change.sign() / 255
    return torch.where((change.abs() > radius + 1e-7) & ((inward - images).abs() < change.abs()), inward, nearest)


def _rounded_in_sphere(images: Tensor, delta: Tensor, radius: float) -> Tensor:
    """The largest share of `delta` whose 8-bit pixels stay within the radius, by bisection."""
    share = images.new_zeros(len(images), 1, 1, 1)
    for halvings in range(1, 9):
        tried = share + 0.5**halvings
        change = quantize(images + tried * delta) - images
        share = tried.where(torch.linalg.vector_norm(change, dim=(1, 2, 3), keepdim=True) <= radius, share)
    return quantize(images + share * delta)


@dataclass(kw_only=True, eq=False)
class PGD(Attack):
    """Projected gradient ascent in pixel space.

    Args:
        radius: The bound on the change, for pixels in [0, 1]. Default: 8/255, or in L2 0.5.
        norm: "linf" or "l2".
        iterations: Gradient steps.
        step_size: Default: a quarter of the radius, or more if the steps could not cross the ball.
        momentum: The decay of the accumulated gradient.
        random_start: Begin at a random point of the ball.
        loss: "cross_entropy" or "margin".
    """

    radius: Any = None
    norm: Norm = "linf"
    iterations: int = 10
    step_size: float | None = None
    momentum: float = 0.0
    random_start: bool = True
    loss: Loss = "cross_entropy"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.radius is None:
            self.radius = 8 / 255 if self.norm == "linf" else 0.5
        self._require(isinstance(self.radius, int | float) and self.radius >= 0, "radius must be a number, 0 or more")
        self._require(self.iterations >= 1, "iterations must be 1 or more")
        self._require(self.norm == "l2" or self.radius <= 1, "radius is for [0, 1] pixels; divide it by 255")

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        step_size = self.step_size or self.radius * max(0.25, 1.5 / self.iterations)
        delta, velocity = torch.zeros_like(images), torch.zeros_like(images)
        if self.random_start:
            delta = project(self.radius * draws.uniform(*images.shape[1:], low=-1.0), self.radius, self.norm)
            if self.norm == "l2":  # That lies on the sphere, where noise has spent the whole budget.
                delta = delta * draws.uniform(1, 1, 1)
        for _ in range(self.iterations):
            current = (images + delta).clamp(0, 1)
            (gradient,) = surrogate.gradient(current[None], goal, self.loss)
            velocity = accumulate(velocity, gradient, self.momentum)
            delta = ascend(current - images, velocity, step_size, self.radius, self.norm)
        return (_rounded_in_box if self.norm == "linf" else _rounded_in_sphere)(images, delta, self.radius)


@dataclass(kw_only=True, eq=False)
class FGSM(PGD):
    """One step to the edge of the ball."""

    iterations: int = 1
    random_start: bool = False


@dataclass(kw_only=True, eq=False)
class MIFGSM(PGD):
    """PGD with momentum and no random start: the standard transfer baseline."""

    momentum: float = 1.0
    random_start: bool = False
