"""The one form that every data source takes: ids and labels in memory, pixels read on demand."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from aca_lightning.errors import InputError
from aca_lightning.pixels import pixel_digest, quantize, resize

NO_LABEL = -1


@dataclass(frozen=True, slots=True)
class Entry:
    """One image: its unique id, where its source finds it, its label and its attack target."""

    id: str
    location: Any
    label: int = NO_LABEL
    target: int = NO_LABEL


@dataclass(frozen=True)
class ImageSet(Dataset[tuple[Tensor, int]]):
    """Yields (image, label), the image being float32 CHW on the 8-bit grid.

    Args:
        entries: The images, in order.
        read: Maps an entry's location to [0, 1] CHW pixels.
        size: Resize every image to this side, or height and width; None keeps native sizes.
        class_names: The source's own names, in label order, if it has any.
    """

    entries: Sequence[Entry]
    read: Callable[[Any], Tensor]
    size: int | tuple[int, int] | None = None
    class_names: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        entry = self.entries[index]
        image = self.read(entry.location)
        if self.size is not None:
            image = resize(image[None], self.size)[0]
        return quantize(image), entry.label

    @property
    def labelled(self) -> bool:
        return self.entries[0].label != NO_LABEL

    def select(self, offset: int = 0, limit: int | None = None) -> "ImageSet":
        """Up to `limit` images, after skipping `offset`."""
        if offset < 0 or (limit is not None and limit < 1):
            raise InputError(f"offset must be at least 0 and limit at least 1, not {offset} and {limit}.")
        if offset >= len(self):
            raise InputError(f"offset {offset} skips all {len(self)} images. Lower it.")
        return replace(self, entries=self.entries[offset:][:limit])

    def sample(self, most: int) -> "ImageSet":
        """Evenly spaced images."""
        return replace(self, entries=self.entries[:: -(-len(self) // most)])

    def fingerprint(self) -> str:
        """Changes with any id, label, target or pixel. It decodes every image, so it finds corrupt ones."""

        def describe(entry: Entry) -> bytes:
            return repr((entry.id, entry.label, entry.target, pixel_digest(self.read(entry.location)))).encode()

        digest = sha256(repr(self.size).encode())
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for first in range(0, len(self), 256):
                digest.update(b"".join(pool.map(describe, self.entries[first : first + 256])))
        return digest.hexdigest()
