"""Dividing the images that remain among processes, and reading them batch by batch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from aca_lightning.data import ImageSet
from aca_lightning.data.images import read_image

_PIXELS_PER_GROUP = 2**23


@dataclass(frozen=True)
class Group:
    """Images of one shape, with the saved results of each trial that has files."""

    indices: list[int]
    images: Tensor
    saved: dict[int, Tensor]


class Batch:
    """Opaque to Lightning, which would otherwise round the pixels to the trainer's precision."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups


def read_batch(images: ImageSet, indices: Sequence[int], files: Mapping[int, Mapping[str, Path]]) -> Batch:
    alike = defaultdict(list)
    for index in indices:
        saved = (read_image(paths[images.entries[index].id]) for paths in files.values())
        pictures = [images[index][0], *saved]
        alike[tuple(picture.shape for picture in pictures)].append((index, pictures))
    groups = []
    for shapes, members in alike.items():
        most = max(1, _PIXELS_PER_GROUP // shapes[0][1:].numel())
        for first in range(0, len(members), most):
            positions, rows = zip(*members[first : first + most], strict=True)
            sources, *results = map(torch.stack, zip(*rows, strict=True))
            groups.append(Group(list(positions), sources, dict(zip(files, results, strict=True))))
    return Batch(groups)


def share_out(count: int, done: set[int], batch_size: int, rank: int, world_size: int) -> list[list[int]]:
    """This process's batches. Each holds the same images however many processes there are.

    Empty batches pad every process to the same length, so no image is repeated and all reach the end together.
    """
    batches = [range(first, min(first + batch_size, count)) for first in range(0, count, batch_size)]
    pending = [left for batch in batches if (left := [index for index in batch if index not in done])]
    own = pending[rank::world_size]
    return own + [[]] * (max(1, -(-len(pending) // world_size)) - len(own))


@dataclass(frozen=True)
class _Reader(Dataset[Batch]):
    images: ImageSet
    files: Mapping[int, Mapping[str, Path]]

    def __getitem__(self, indices: Sequence[int]) -> Batch:
        return read_batch(self.images, indices, self.files)


@dataclass(frozen=True)
class Work:
    """Not a DataLoader itself, so that Lightning does not split it among the processes a second time."""

    images: ImageSet
    files: Mapping[int, Mapping[str, Path]]
    batches: list[list[int]]
    workers: int

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        reader = _Reader(self.images, self.files)
        yield from DataLoader(reader, None, sampler=self.batches, num_workers=self.workers, generator=torch.Generator())
