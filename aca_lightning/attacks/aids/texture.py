"""What the two attacks that move textures between images share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import nn

from aca_lightning.attacks.aids.features import VGG19, Features
from aca_lightning.attacks.aids.pool import PoolAttack
from aca_lightning.data import ImageSet


@dataclass(kw_only=True, eq=False)
class TextureAttack(PoolAttack):
    """
    Args:
        features: The convolutional classifier, or its name, whose activations describe a texture.
    """

    features: Any = VGG19

    @cached_property
    def extractor(self) -> Features:
        return Features(self.features)

    def classifiers(self, attacked: Sequence[nn.Module]) -> list[nn.Module]:
        return [*attacked, self.extractor.network]

    def prepare(self, pool: ImageSet | None = None) -> None:
        super().prepare(pool)
        _ = self.extractor

    @property
    def substitute(self) -> str | None:
        name = self.features if isinstance(self.features, str) else "another network"
        return None if "vgg19" in name else f"the features of {name} stand in for VGG19's"
