"""Several attacks as one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.randomness import Draws


@dataclass(eq=False)
class Mix(Attack):
    """Gives each image to one of `attacks`, drawn afresh in each epoch."""

    attacks: Sequence[Attack]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(len(self.attacks) > 0, "name at least one attack")

    def in_parts(self, surrogate: Surrogate, images: Tensor, goal: Goal, epoch: int) -> Tensor:
        choice = Draws(images, self.seed, epoch, "mix").integers(high=len(self.attacks))
        result = torch.empty_like(images)
        for number, attack in enumerate(self.attacks):
            if len(rows := (choice == number).nonzero()[:, 0]):
                result[rows] = attack.in_parts(surrogate, images[rows], goal.part(rows), epoch)
        return result

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        return self.in_parts(surrogate, images, goal, 0)

    def classifiers(self, attacked: Sequence[nn.Module]) -> list[nn.Module]:
        return [model for attack in self.attacks for model in attack.classifiers(attacked)]

    @property
    def needs_pool(self) -> bool:
        return any(attack.needs_pool for attack in self.attacks)

    @property
    def substitute(self) -> str | None:
        return "; ".join(attack.substitute for attack in self.attacks if attack.substitute) or None

    def prepare(self, pool: ImageSet | None = None) -> None:
        for attack in self.attacks:
            attack.prepare(pool)
