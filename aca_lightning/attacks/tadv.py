"""tAdv (Bhattad et al., 2020): lay another class's texture over an image while pulling toward that class."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.features import LOCAL_FEATURES, cross_grams
from aca_lightning.attacks.aids.texture import TextureAttack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.optimisers import lbfgs
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.pixels import per_image, quantize
from aca_lightning.randomness import Draws


@dataclass(kw_only=True, eq=False)
class TAdv(TextureAttack):
    """The texture is that of the nearest pool image of the target class, or of any other class.

    Args:
        texture_weight: Alpha.
        attack_weight: Beta.
        rounds: The most runs of L-BFGS. An image stops when its label leaves the top three, or at its target.
        iterations: Of each.
    """

    texture_weight: float = 250.0
    attack_weight: float = 1e-3
    rounds: int = 3
    iterations: int = 14

    def _maps(self, images: Tensor) -> list[Tensor]:
        """relu1_1, relu2_1, ..., relu5_1."""
        return [value for (_, place), value in self.extractor(images, (5, 1)).items() if place == 1]

    @torch.no_grad()
    def _signature(self, images: Tensor) -> Tensor:
        return F.normalize(self._maps(images)[-1].mean((2, 3)))

    def _gradient(self, surrogate: Surrogate, goal: Goal, wanted: list[Tensor], point: Tensor) -> Tensor:
        point = point.detach().requires_grad_()
        _, gain = surrogate.gain(point.clamp(0, 1), goal, "cross_entropy", rounded=False)
        loss = -self.attack_weight * gain
        for gram, aim in zip(cross_grams(self._maps(point)), wanted, strict=True):
            spread = gram.flatten(1).std(1).clamp(min=1e-12)
            loss = loss + self.texture_weight / gram.shape[1] ** 2 * (gram - aim).square().mean((1, 2)) / spread
        return torch.autograd.grad(loss.sum(), point)[0]

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        pool = self.open_pool(surrogate)
        sources = pool.best(
            pool.allowed(goal.labels, goal.targets),
            lambda indices: self._signature(images) @ pool.summaries(self._signature, indices, images).T,
        )
        with torch.no_grad():
            wanted = cross_grams(self._maps(pool.read(sources, images)))
        aimed = Goal(images, goal.labels, pool.labels[sources], None) if goal.objective is None else goal
        result, rows = images.clone(), torch.arange(len(images), device=images.device)
        for _ in range(self.rounds):
            gradient_at = partial(self._gradient, surrogate, aimed.part(rows), [gram[rows] for gram in wanted])
            moved = lbfgs(result[rows], gradient_at, self.iterations)
            result[rows] = moved.where(per_image(moved.isfinite().flatten(1).all(1)), result[rows]).clamp(0, 1)
            with torch.no_grad():
                logits = surrogate(quantize(result[rows]))
            ahead = (logits > logits.gather(1, goal.labels[rows, None])).sum(1)
            done = ahead >= min(3, logits.shape[1] - 1) if goal.targets is None else goal.part(rows).reached(logits)
            if not len(rows := rows[~done]):
                break
        return result


@dataclass(kw_only=True, eq=False)
class LocalTAdv(TAdv):
    """On a ResNet-18's features."""

    features: Any = LOCAL_FEATURES
