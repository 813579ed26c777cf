"""Semantic Adversarial Examples (Hosseini and Poovendran, 2018): random shifts of hue and saturation."""

import math
from dataclasses import dataclass

import torch
from kornia.color import hsv_to_rgb, rgb_to_hsv
from torch import Tensor

from aca_lightning.attacks.aids.colour import require_colour
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.search import first_success
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.randomness import Draws


@dataclass(kw_only=True, eq=False)
class SAE(Attack):
    """Needs no gradients.

    Args:
        trials: The most to try. The saturation may shift further with each.
    """

    trials: int = 1000

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        require_colour(images, self)
        hsv, turns = rgb_to_hsv(images), draws.uniform(self.trials, 1, 1, high=2 * math.pi)
        reach = torch.arange(self.trials, device=images.device)[:, None, None] / self.trials
        shifts = reach * draws.uniform(self.trials, 1, 1, low=-1.0)

        def render(rows: Tensor, trials: slice) -> Tensor:
            hue, saturation, value = hsv[rows].split(1, 1)
            channels = (hue + turns[rows, trials]) % math.tau, (saturation + shifts[rows, trials]).clamp(0, 1), value
            return hsv_to_rgb(torch.stack(torch.broadcast_tensors(*channels), 2))

        return first_success(surrogate, images, goal, self.trials, render)
