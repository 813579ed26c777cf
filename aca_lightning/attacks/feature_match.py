"""The robust and non-robust data sets of Ilyas et al. (2019), made by `aca generate`."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from aca_lightning.attacks.aids.pool import PoolAttack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.steps import ascend
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.randomness import Draws


@dataclass(kw_only=True, eq=False)
class FeatureMatch(PoolAttack):
    """Not an attack: turns a random pool image into one that the model's last hidden layer takes for the source.

    Only the features that the model uses then say anything about the label.

    Args:
        iterations, step_size: Of the steps, which have that L2 length.
    """

    per_class: int = 5000
    iterations: int = 1000
    step_size: float = 0.1

    def _hidden(self, surrogate: Surrogate, images: Tensor) -> Tensor:
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in surrogate.modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])))
            surrogate(images)
        self._require(len(surrogate.models) == 1 and bool(seen), "it needs one model that ends in a linear layer")
        return seen[-1].to(images.dtype)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        pool = self.open_pool(surrogate)
        result = pool.read(draws.integers(high=len(pool)).tolist(), images)
        with torch.no_grad():
            wanted = self._hidden(surrogate, images)
        for _ in range(self.iterations):
            distance = (self._hidden(surrogate, result.requires_grad_()) - wanted).square().sum()
            (gradient,) = torch.autograd.grad(distance, result)
            result = ascend(result.detach(), -gradient, self.step_size, torch.inf, "l2").clamp(0, 1)
        return result
