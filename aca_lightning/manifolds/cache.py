"""Per-image results on disk, so that a second attack on the same images skips inversion and captioning."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from aca_lightning.files import replacing
from aca_lightning.pixels import pixel_digest

FORMAT_VERSION = 1
Entry = dict[str, Tensor]


def _read(path: Path) -> Entry | None:
    try:
        return load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):  # A truncated entry is computed again.
        return None


def cached(
    folder: str | Path,
    images: Tensor,
    contexts: Sequence[object],
    compute: Callable[[list[int]], Sequence[Entry]],
) -> list[Entry]:
    """An entry per image, keyed by its pixels and its context. `compute` makes those at the given indices."""
    paths = []
    for image, context in zip(images.cpu(), contexts, strict=True):
        key = sha256(repr((pixel_digest(image), context)).encode()).hexdigest()
        paths.append(Path(folder).expanduser() / f"v{FORMAT_VERSION}" / f"{key}.safetensors")
    entries = {index: entry for index, path in enumerate(paths) if (entry := _read(path))}
    if missing := [index for index in range(len(paths)) if index not in entries]:
        for index, entry in zip(missing, compute(missing), strict=True):
            entries[index] = {name: tensor.cpu().contiguous() for name, tensor in entry.items()}
            with replacing(paths[index]) as scratch:
                scratch.write_bytes(save(entries[index], {"format_version": str(FORMAT_VERSION)}))
    return [entries[index] for index in range(len(paths))]


def cached_texts(
    folder: str | Path, images: Tensor, context: object, write: Callable[[Tensor], Sequence[str]]
) -> list[str]:
    def compute(indices: list[int]) -> list[Entry]:
        return [{"utf8": torch.tensor(list(t.encode()), dtype=torch.uint8)} for t in write(images[indices])]

    entries = cached(folder, images, [context] * len(images), compute)
    return [bytes(entry["utf8"].tolist()).decode() for entry in entries]
