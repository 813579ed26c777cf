"""Attacks that draw on other images."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import Classes, ImageSet, open_images
from aca_lightning.errors import InputError
from aca_lightning.pixels import resize, with_channels
from aca_lightning.randomness import Draws

_AT_ONCE = 32
_UNLABELLED = 256


class Pool:
    """The first `per_class` images of each class. Pixels are read when they are needed."""

    def __init__(self, images: ImageSet, per_class: int) -> None:
        seen, most = Counter[int](), per_class if images.labelled else max(per_class, _UNLABELLED)
        entries = []
        for entry in images.entries:
            seen[entry.label] += 1
            if seen[entry.label] <= most:
                entries.append(entry)
        self.images = replace(images, entries=entries)
        self.labels = torch.tensor([entry.label for entry in entries])
        self._summaries: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.images)

    def read(self, indices: Sequence[int], like: Tensor) -> Tensor:
        """These images, with the size, channels, dtype and device of the images `like`."""
        pictures = [resize(with_channels(self.images[i][0][None], like.shape[1]), like.shape) for i in indices]
        return torch.cat(pictures).to(like)

    def summaries(self, function: Callable[[Tensor], Tensor], indices: Sequence[int], like: Tensor) -> Tensor:
        """`function` of each of these images, computed once for each kind of batch."""
        kind = function.__qualname__, like.shape[1:], like.dtype, like.device
        missing = [index for index in indices if (kind, index) not in self._summaries]
        for first in range(0, len(missing), _AT_ONCE):
            part = missing[first : first + _AT_ONCE]
            self._summaries |= zip(((kind, index) for index in part), function(self.read(part, like)), strict=True)
        return torch.stack([self._summaries[kind, index] for index in indices])

    def once(self, name: str, like: Tensor, compute: Callable[[], Any]) -> Any:
        """What `compute` makes of the whole pool, kept for each kind of batch."""
        if (key := (name, like.shape[1:], like.dtype, like.device)) not in self._summaries:
            self._summaries[key] = compute()
        return self._summaries[key]

    def allowed(self, labels: Tensor, targets: Tensor | None) -> Tensor:
        """(N, pool size): the images of each target class, or without targets those of all other classes."""
        if not self.images.labelled:
            raise InputError("This attack chooses images by class, so its pool needs labels. Pass a labelled pool=.")
        own = self.labels.to(labels.device)
        allowed = own != labels[:, None] if targets is None else own == targets[:, None]
        if lacking := (labels if targets is None else targets)[~allowed.any(1)].tolist():
            wanted = "outside" if targets is None else "of"
            raise InputError(f"The pool has no image {wanted} class {lacking[0]}. Pass a pool= that has one.")
        return allowed

    def at_random(self, allowed: Tensor, draws: Draws) -> list[int]:
        place = (draws.uniform(1) * allowed.sum(1, keepdim=True)).long()
        return (allowed.cumsum(1) > place).byte().argmax(1).tolist()

    def best(self, allowed: Tensor, merits: Callable[[list[int]], Tensor]) -> list[int]:
        """The allowed image of most merit. `merits` rates those that are allowed for any image, for each or for all."""
        indices = allowed.any(0).nonzero()[:, 0]
        return indices[merits(indices.tolist()).where(allowed[:, indices], -torch.inf).argmax(1)].tolist()

    def fingerprint(self) -> str:
        return f"{len(self)}:{self.images.sample(_UNLABELLED).fingerprint()}"


@dataclass(kw_only=True, eq=False)
class PoolAttack(Attack):
    """
    Args:
        pool: Labelled images in any form that evaluation accepts. Default: those of the evaluation or training.
        per_class: Only the first so many images of each class are used.
    """

    pool: Any = field(default=None, repr=False, compare=False)
    per_class: int = 16

    @property
    def needs_pool(self) -> bool:
        return self.pool is None

    @cached_property
    def _pools(self) -> dict[Hashable, Pool]:
        """By the class names that labelled it. None holds the one that a run supplied."""
        return {}

    def prepare(self, pool: ImageSet | None = None) -> None:
        if self.pool is None and pool is not None:
            self._pools[None] = Pool(pool, self.per_class)
        self.open_pool()

    def open_pool(self, surrogate: Surrogate | None = None) -> Pool:
        """The pool, under the labels of the `surrogate` if that knows its classes' names."""
        if self.pool is None:
            self._require(None in self._pools, "it draws on other images. Pass pool=, a labelled data set or folder")
            return self._pools[None]
        names = tuple(getattr(surrogate and surrogate.models[0], "class_names", None) or ())
        if names not in self._pools:
            images = open_images(self.pool, Classes(len(names), names) if names else None, training=True)
            self._pools[names] = Pool(images, self.per_class)
        return self._pools[names]

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "pool": self.open_pool().fingerprint()}
