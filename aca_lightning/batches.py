"""Finding the images and labels in a user's batch, and building a new batch around other images."""

from collections import UserDict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torchvision import tv_tensors

from aca_lightning.errors import InputError

Key = str | int

_NAMES = {
    "image": ("image", "images", "pixel_values", "img", "x", "input", "inputs"),
    "label": ("label", "labels", "y", "target", "targets"),
}


def _keys(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        return list(batch)
    if isinstance(batch, tuple | list):
        return list(getattr(batch, "_fields", range(len(batch))))
    raise InputError(
        f"The batch is a {type(batch).__name__}, but an attack needs images and labels: yield a tuple, list or "
        "dict of both. For images without labels, use the model's own predictions as labels."
    )


@dataclass(frozen=True)
class BatchLayout:
    image_key: Key | None = None
    label_key: Key | None = None

    def _key(self, batch: Any, role: str) -> Key:
        if (given := getattr(self, f"{role}_key")) is not None:
            return given
        keys = _keys(batch)
        named = [name for name in _NAMES[role] if name in keys]
        if role == "label" and set(named) & {"label", "labels"}:  # Beside a label, a target is the attack's.
            named = [name for name in named if not name.startswith("target")]
        if len(named) == 1:
            return named[0]
        if isinstance(batch, Mapping) or len(keys) < 2:
            raise InputError(
                f"Cannot tell which of the batch's entries {keys} holds the {role}s. The batch needs images "
                f"and labels; name the entry with {role}_key=."
            )
        return int(role == "label")

    def entry(self, batch: Any, key: Key) -> Any:
        keys = _keys(batch)
        try:
            return batch[key] if isinstance(batch, Mapping) or isinstance(key, int) else batch[keys.index(key)]
        except (LookupError, ValueError):
            raise InputError(f"The batch has no entry {key!r}; its entries are {keys}.") from None

    def read(self, batch: Any) -> tuple[Tensor, Any]:
        images = self.entry(batch, self._key(batch, "image"))
        if not isinstance(images, Tensor):
            raise InputError(
                f"The batch holds a {type(images).__name__} where the images should be. Convert them to one "
                "float tensor first, or name their entry with image_key=."
            )
        return images.as_subclass(Tensor), self.entry(batch, self._key(batch, "label"))

    def replace(self, batch: Any, images: Tensor) -> Any:
        """A new container of the same kind. The old one may be cached by the user, so it is never written to."""
        key = self._key(batch, "image")
        if isinstance(old := self.entry(batch, key), tv_tensors.TVTensor):
            images = tv_tensors.wrap(images, like=old)
        if isinstance(batch, Mapping):
            # A shallow copy of an arbitrary mapping may share its storage; these two kinds do not.
            mapping: Any = copy(batch) if isinstance(batch, dict | UserDict) else dict(batch)
            mapping[key] = images
            return mapping
        items = list(batch)
        items[key if isinstance(key, int) else _keys(batch).index(key)] = images
        return batch._make(items) if hasattr(batch, "_make") else type(batch)(items)
