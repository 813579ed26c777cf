"""ADef (Alaifari et al., 2019): the smallest deformation that crosses a linearised decision boundary."""

from dataclasses import dataclass

import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.pixels import per_image, quantize
from aca_lightning.randomness import Draws

_LEAST_GAP = 0.02
"""A tie, as is common in bfloat16, would otherwise give a step of nothing."""


def deform(images: Tensor, field: Tensor) -> Tensor:
    """x(p + field(p)), for an (N, 2, H, W) field of (right, down) shifts in pixels."""
    height, width = images.shape[-2:]
    rows, columns = (torch.arange(side, device=images.device) for side in (height, width))
    x, y = (columns + field[:, 0]) / (width - 1), (rows[:, None] + field[:, 1]) / (height - 1)
    return F.grid_sample(images, 2 * torch.stack([x, y], 3) - 1, padding_mode="border", align_corners=True)


def _longest(field: Tensor) -> Tensor:
    return field.square().sum(1).amax((1, 2)).sqrt()


@dataclass(kw_only=True, eq=False)
class ADef(Attack):
    """
    Args:
        iterations: The most steps.
        candidates: Without targets, how many of the clean image's next likeliest classes to weigh at each step.
        smoothing: The sigma, in pixels, of a Gaussian blur on each step.
        max_shift: Stop when a pixel has moved this far.
        overshoot: The factor on a deformation that has not succeeded.
    """

    iterations: int = 50
    candidates: int = 1
    smoothing: float = 0.0
    max_shift: float = float("inf")
    overshoot: float = 1.0

    def _blur(self, field: Tensor) -> Tensor:
        side = 2 * round(4 * self.smoothing) + 1
        return gaussian_blur2d(field, side, (self.smoothing,) * 2, "constant") if side > 1 else field

    def _step(self, surrogate: Surrogate, current: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        """Each model's logits, and the change of the field that would just bring each rival class level."""

        def gap(logits: Tensor) -> Tensor:
            return logits.gather(1, rivals[:, None])[:, 0] - logits.scatter(1, rivals[:, None], -torch.inf).amax(1)

        logits, gradient = surrogate.probe(quantize(current), gap)
        alpha = self._blur(torch.stack([(gradient * s).sum(1) for s in torch.gradient(current, dim=(3, 2))], 1))
        length = alpha.square().sum((1, 2, 3)).clamp(min=torch.finfo(alpha.dtype).tiny)
        distance = (-torch.stack([*map(gap, logits)]).amin(0)).clamp(min=_LEAST_GAP)
        return logits, (self._blur(alpha) / per_image(length) * per_image(distance.to(alpha))).nan_to_num(0, 0, 0)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        self._require(min(images.shape[-2:]) > 1, "images must be at least 2 px high and wide")
        with torch.no_grad():
            goal.check(clean := surrogate(images))
        others = clean.scatter(1, goal.labels[:, None], -torch.inf).topk(min(self.candidates, clean.shape[1] - 1))
        rivals = others.indices if goal.targets is None else goal.targets[:, None]
        field = torch.zeros_like(images[:, :1]).repeat(1, 2, 1, 1)
        rows, succeeded = torch.arange(len(images), device=images.device), torch.zeros_like(goal.labels).bool()
        for _ in range(self.iterations):
            current = deform(images[rows], field[rows])
            logits, steps = zip(*(self._step(surrogate, current, rival) for rival in rivals[rows].T), strict=True)
            succeeded[rows] = goal.part(rows).reached(logits[0])
            options = field[rows] + torch.stack(steps)
            lengths, best = torch.stack([*map(_longest, options)]).min(0)
            moved = options[best, torch.arange(len(rows))] * per_image((self.max_shift / lengths).clamp(max=1))
            going = ~succeeded[rows] & (moved != field[rows]).flatten(1).any(1)
            field[rows] = moved.where(per_image(going), field[rows])
            if not len(rows := rows[going & (lengths < self.max_shift)]):
                break
        factor = (self.max_shift / _longest(field)).clamp(max=self.overshoot).where(~succeeded, 1)
        return deform(images, per_image(factor) * field)
