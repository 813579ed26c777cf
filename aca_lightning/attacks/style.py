"""The attack of "Unrestricted Adversarial Samples Based on Non-semantic Feature Clusters Substitution".

It gives an image the style of an image of another class, and never queries the victim.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from aca_lightning.attacks.aids.features import LOCAL_FEATURES, cross_grams
from aca_lightning.attacks.aids.pool import Pool
from aca_lightning.attacks.aids.texture import TextureAttack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.optimisers import Descent
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.models import load_classifier
from aca_lightning.models.classifier import logits_of
from aca_lightning.models.placement import Placement
from aca_lightning.pixels import per_image
from aca_lightning.randomness import Draws

_PATIENCE = 10


def _relative_error(value: Tensor, aim: Tensor) -> Tensor:
    """Mean squared error over the aim's mean square, so that a feature network's scale does not matter."""
    return (value - aim).square().flatten(1).mean(1) / aim.square().flatten(1).mean(1).clamp(min=1e-12)


@dataclass(kw_only=True, eq=False)
class Style(TextureAttack):
    """
    Args:
        selection: Of the style source. "random" is any pool image. "class" is a random one of the target class, or
            without targets of any other class. "ranked" is the one of those whose style alone most convinces the
            two models below. Default: "ranked" if they are given, else "class".
        robust, non_robust: Classifiers, or their names, that know only robust and only non-robust features.
        robust_weight: The first one's share of the ranking.
        content_weight: Alpha, beside a style weight of 1.
        content_cap: An image stops before its content loss passes this.
        tolerance: It also stops when 10 steps lower its style loss by less than this share.
        iterations, learning_rate: The most steps of Adam, and their size.
    """

    selection: Literal["auto", "random", "class", "ranked"] = "auto"
    robust: Any = None
    non_robust: Any = None
    robust_weight: float = 0.5
    content_weight: float = 0.01
    content_cap: float = 0.5
    tolerance: float = 0.01
    iterations: int = 300
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        given = (self.robust is not None) + (self.non_robust is not None)
        ranks = self.selection == "ranked" or (self.selection == "auto" and given > 0)
        self._require(given == 2 * ranks, "robust= and non_robust= go together, and with selection='ranked'")
        self._require(0 <= self.robust_weight <= 1, "robust_weight must lie in [0, 1]")

    @cached_property
    def _judges(self) -> list[Placement[Any]]:
        given = (model for model in (self.robust, self.non_robust) if model is not None)
        return [Placement(load_classifier(model) if isinstance(model, str | Path) else model) for model in given]

    def classifiers(self, attacked: Sequence[nn.Module]) -> list[nn.Module]:
        return [self.extractor.network, *(judge.network for judge in self._judges)]

    def prepare(self, pool: ImageSet | None = None) -> None:
        super().prepare(pool)
        _ = self._judges

    def _describe(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The content, at relu2_2, and the style: the Grams along relu1_1, 1_2, 2_1, 2_2 and 3_1."""
        maps = {layer: value for layer, value in self.extractor(images, (3, 1)).items() if layer[1] <= 2}
        return maps.get((2, 2), maps[2, 1]), cross_grams(list(maps.values()))

    def transfer(self, images: Tensor, sources: Tensor, keep_content: bool = True) -> Tensor:
        """`images` in the style of `sources`."""
        with torch.no_grad():
            content, style = self._describe(images)[0], self._describe(sources)[1]
        descent, result = Descent(images, self.learning_rate, self.iterations + 1), images.clone()
        checked = images.new_full((len(images),), torch.inf)
        for step, rows, iterate in descent:
            features, grams = self._describe(iterate)
            content_loss = keep_content * _relative_error(features, content[rows])
            errors = [_relative_error(gram, aim[rows]) for gram, aim in zip(grams, style, strict=True)]
            style_loss = torch.stack(errors).sum(0)
            stop = content_loss > self.content_cap
            result[rows] = iterate.detach().where(per_image(~stop), result[rows])
            if step % _PATIENCE == 0:
                stop = stop | (style_loss > (1 - self.tolerance) * checked[rows])
                checked[rows] = style_loss.detach()
            descent.lower(self.content_weight * content_loss + style_loss, stop)
            descent.values.clamp_(0, 1)
        return result

    def style_alone(self, sources: Tensor) -> Tensor:
        """The sources' styles, laid on noise."""
        noise = Draws(sources, self.seed, "style").uniform(*sources.shape[1:], low=0.4, high=0.6)
        return self.transfer(noise, sources, keep_content=False)

    def _verdicts(self, sources: Tensor) -> Tensor:
        """(N, 2, classes): what the two models take each style for."""
        styles = self.style_alone(sources)
        with torch.no_grad():
            return torch.stack([logits_of(judge.beside(styles)(styles)).softmax(1) for judge in self._judges], 1)

    def _merit(self, pool: Pool, indices: list[int], like: Tensor) -> Tensor:
        """The weighted confidence in each style's own class. Those on which both models agree come first."""
        verdicts, labels = pool.summaries(self._verdicts, indices, like), pool.labels[indices].to(like.device)
        self._require(int(labels.max()) < verdicts.shape[2], "robust= and non_robust= lack some of the pool's classes")
        robust, non_robust = verdicts.take_along_dim(labels[:, None, None], 2)[..., 0].T
        agreed = (verdicts.argmax(2) == labels[:, None]).all(1)
        return agreed + self.robust_weight * robust + (1 - self.robust_weight) * non_robust

    def sources(self, pool: Pool, images: Tensor, goal: Goal, draws: Draws) -> list[int]:
        """The pool image that lends its style to each of `images`."""
        if self.selection == "random":
            self._require(goal.targets is None, "a random source cannot aim at targets. Leave selection out")
            return draws.integers(high=len(pool)).tolist()
        allowed = pool.allowed(goal.labels, goal.targets)
        if not self._judges:
            return pool.at_random(allowed, draws)
        return pool.best(allowed, lambda indices: self._merit(pool, indices, images))

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        pool = self.open_pool(surrogate)
        return self.transfer(images, pool.read(self.sources(pool, images, goal, draws), images))


@dataclass(kw_only=True, eq=False)
class LocalStyle(Style):
    """On a ResNet-18's features."""

    features: Any = LOCAL_FEATURES
