"""DiffPure: add noise, then let a diffusion model remove it (Nie et al., 2022)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.defenses.base import Purifier
from aca_lightning.errors import InputError
from aca_lightning.manifolds import Manifold, fastest_dtype, load_manifold
from aca_lightning.manifolds.ddim import diffuse, estimate_clean
from aca_lightning.pixels import resize, with_channels
from aca_lightning.randomness import Draws

_TILES_PER_PASS = 64


@dataclass(kw_only=True, eq=False)
class DiffPure(Purifier):
    """Ancestral DDPM sampling through every timestep, at the manifold's own size.

    Args:
        manifold: A Hub id, a diffusers folder or pipeline, or a `Manifold`.
        timestep: How many timesteps of noise to add. Default, as published: 100 up to 64 px, else 150.
        steps: Take only this many steps back.
    """

    manifold: Any = "google/ddpm-cifar10-32"
    timestep: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require(all(n is None or n >= 1 for n in (self.timestep, self.steps)), "counts must be 1 or more")

    @cached_property
    def _manifold(self) -> Manifold:
        return load_manifold(self.manifold)

    @property
    def substitute(self) -> str | None:
        if self._manifold.conditional:
            return "a text-conditioned latent model with an empty prompt, in place of a pixel model"
        return None if self.steps is None else f"{self.steps} denoising steps, in place of one per timestep"

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "manifold": self._manifold.fingerprint}

    def check(self, images: Tensor) -> None:
        native = self._manifold.native_size
        self._require((self.timestep or 0) <= len(self._manifold.alphas), "timestep lies beyond the schedule")
        if native < 128 and min(images.shape[-2:]) > 2 * native:
            raise InputError(
                f"diffpure would shrink these images to its manifold's {native} px. Give it a manifold of "
                "their size, or use the substitute diffpure-tiled."
            )

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        self.check(images)
        purified = self._sample(resize(images, self._manifold.native_size), draws)
        return resize(with_channels(purified, images.shape[1]), images.shape)

    def _sample(self, images: Tensor, draws: Draws) -> Tensor:
        dtype = images.dtype if images.dtype == torch.float64 else fastest_dtype(images.device)
        manifold = self._manifold.placed(images.device, dtype)
        top = self.timestep or (100 if max(images.shape[-2:]) <= 64 else 150)
        steps = min(self.steps or top, top)
        times = [top * i // steps - 1 for i in range(steps, 0, -1)]
        alphas = [*(manifold.alphas[t] for t in times), 1.0]
        text = manifold.embed([""] * len(images)) if manifold.conditional else None
        latents = manifold.encode(images)
        latents = diffuse(latents, draws.normal(*latents.shape[1:]), alphas[0])
        for i, t in enumerate(times):
            alpha, next_alpha = alphas[i : i + 2]
            clean = estimate_clean(latents, self._noise(manifold, latents, t, text), alpha)
            clean = clean if manifold.conditional else clean.clamp(-1, 1)
            beta = 1 - alpha / next_alpha
            mean = math.sqrt(next_alpha) * beta * clean + math.sqrt(1 - beta) * (1 - next_alpha) * latents
            spread = math.sqrt(beta * (1 - next_alpha) / (1 - alpha))
            latents = mean / (1 - alpha) + spread * draws.normal(*latents.shape[1:])
        return manifold.decode(latents).clamp(0, 1)

    def _noise(self, manifold: Manifold, latents: Tensor, timestep: int, text: Tensor | None) -> Tensor:
        return manifold.noise(latents, timestep, text)


@dataclass(kw_only=True, eq=False)
class DiffPureTiled(DiffPure):
    """A few steps of a small pixel model, on tiles of its own size, for images larger than it knows."""

    steps: int | None = 3

    @property
    def substitute(self) -> str | None:
        return f"{self.steps or 'all'} denoising steps of a {self._manifold.native_size} px model, on tiles"

    def check(self, images: Tensor) -> None:
        self._require(not self._manifold.conditional, "the manifold must be a pixel model")

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        self.check(images)
        (height, width), tile = images.shape[-2:], self._manifold.native_size
        padded = F.pad(images, (0, -width % tile, 0, -height % tile), mode="replicate")
        return with_channels(self._sample(padded, draws)[..., :height, :width], images.shape[1])

    def _noise(self, manifold: Manifold, latents: Tensor, timestep: int, text: Tensor | None) -> Tensor:
        (count, channels, height, width), tile = latents.shape, manifold.native_size
        grid = latents.reshape(count, channels, height // tile, tile, width // tile, tile)
        tiles = grid.permute(0, 2, 4, 1, 3, 5)
        parts = [manifold.noise(part, timestep) for part in tiles.flatten(0, 2).split(_TILES_PER_PASS)]
        return torch.cat(parts).view(tiles.shape).permute(0, 3, 1, 4, 2, 5).reshape(latents.shape)
