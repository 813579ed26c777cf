"""Adversarial Color Enhancement (Zhao et al., 2020): a piecewise linear tone curve for each channel."""

from dataclasses import dataclass

import torch
from torch import Tensor

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.optimisers import Descent
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.pixels import per_image
from aca_lightning.randomness import Draws

_CHECK_EVERY = 25


def apply_curve(images: Tensor, rises: Tensor) -> Tensor:
    """The curve rises by (N, C, K) `rises` over K equal pieces of [0, 1]."""
    position = images.flatten(2) * rises.shape[2]
    piece = position.long().clamp(max=rises.shape[2] - 1)
    return ((rises.cumsum(2) - rises).gather(2, piece) + (position - piece) * rises.gather(2, piece)).view(images.shape)


@dataclass(kw_only=True, eq=False)
class ACE(Attack):
    """Returns the successful iterate whose curves are nearest the identity, or else the source.

    Args:
        pieces: Of each curve (K).
        penalty: The weight of the curves' squared distance from the identity.
        iterations, learning_rate: Of Adam. An image stops when 25 steps have not lowered its loss.
    """

    pieces: int = 64
    penalty: float = 5.0
    iterations: int = 500
    learning_rate: float = 0.01

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        start = images.new_full((*images.shape[:2], self.pieces), 1 / self.pieces)
        descent, result = Descent(start, self.learning_rate, self.iterations), images.clone()
        least, checked = images.new_full((2, len(images)), torch.inf)
        for step, rows, slopes in descent:
            rises = slopes / slopes.sum(2, keepdim=True).clamp(min=1e-12)
            iterate, distance = apply_curve(images[rows], rises), (rises - 1 / self.pieces).square().sum((1, 2))
            logits, gain = surrogate.gain(iterate, goal.part(rows), "hard_margin")
            fooled = goal.part(rows).reached(logits)
            losses = self.penalty * distance - gain.where(~fooled, 0)
            with torch.no_grad():
                better = fooled & (distance < least[rows])
                least[rows] = distance.where(better, least[rows])
                result[rows] = iterate.where(per_image(better), result[rows])
                stop = least[rows] == 0  # The source itself succeeds.
                if step % _CHECK_EVERY == 0:
                    stop |= losses > checked[rows] - 1e-4 * checked[rows].abs().nan_to_num(posinf=0)
                    checked[rows] = losses
            descent.lower(losses, stop)
            descent.values.clamp_(min=0)
        return result
