"""The text that conditions a manifold on each image."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torch import Tensor

from aca_lightning.errors import InputError
from aca_lightning.manifolds.cache import cached_texts
from aca_lightning.manifolds.captions import Captioner

CLASS = "{class}"


def write_prompts(
    images: Tensor,
    labels: Tensor,
    prompt: str | Sequence[str] | None,
    captioner: Callable[[Tensor], Sequence[str]] | None,
    class_names: Sequence[str] | None,
    cache: str | Path | None,
) -> list[str]:
    """The user's `prompt`, with `{class}` filled in; without one the captioner's words, or else nothing."""
    if prompt is None and isinstance(captioner, Captioner) and cache is not None:
        return cached_texts(cache, images, ("caption", captioner.name), captioner)
    given = prompt if prompt is not None else captioner(images) if captioner else ""
    prompts = [given] * len(images) if isinstance(given, str) else list(given)
    if len(prompts) != len(images):
        raise InputError(f"There are {len(prompts)} prompts for {len(images)} images. Give one, or one each.")
    if prompt is None or not any(CLASS in text for text in prompts):
        return prompts
    if not class_names or int(labels.max()) >= len(class_names):
        raise InputError(f"A prompt with {CLASS} needs a name for every class. Pass class_names=.")
    names = [class_names[label].split(",")[0] for label in labels.tolist()]
    return [text.replace(CLASS, name) for text, name in zip(prompts, names, strict=True)]
