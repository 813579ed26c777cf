"""A batch of images placed on a manifold: a starting latent, and the way from it back to each image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from aca_lightning.manifolds.base import Manifold
from aca_lightning.manifolds.cache import Entry, cached
from aca_lightning.manifolds.ddim import Step, denoise, diffuse, invert, schedule
from aca_lightning.manifolds.null_text import optimise_null_text
from aca_lightning.randomness import Draws


@dataclass
class Chain:
    """The paper's Omega: denoises `trajectory[0] + delta` to a clean latent.

    An anchored chain adds back what each step misses of `trajectory`, so that zero returns its end exactly.
    It measures those residuals on its first call, which must therefore be made with a zero `delta`.
    """

    manifold: Manifold
    steps: Sequence[Step]
    trajectory: Sequence[Tensor]
    text: Tensor | None
    nulls: Tensor | None
    guidance: float
    anchored: bool
    _residuals: list[Tensor] = field(default_factory=list)

    def __call__(self, delta: Tensor) -> Tensor:
        latents = self.trajectory[0] + delta
        for i, step in enumerate(self.steps):
            null = None if self.nulls is None else self.nulls[:, i]
            latents = denoise(self.manifold, latents, step, self.text, null, self.guidance)
            if self.anchored:
                if i == len(self._residuals):
                    self._residuals.append(self.trajectory[i + 1] - latents.detach())
                latents = latents + self._residuals[i]
        return latents


@dataclass(frozen=True)
class Mapping:
    """The paper's Image Latent Mapping, and its cheap variants. `ACA` documents the settings."""

    steps: int
    noise: float | None
    inversion: Literal["noise", "ddim"]
    anchored: bool
    guidance: float
    null_text_iterations: int
    null_text_rate: float

    @torch.no_grad()
    def chain(
        self,
        manifold: Manifold,
        images: Tensor,
        prompts: Sequence[str],
        draws: Draws,
        cache: str | Path | None = None,
    ) -> Chain:
        steps = schedule(manifold, self.steps, self.noise)
        text = manifold.embed(prompts).to(images.dtype) if manifold.conditional else None
        guided = text is not None and self.guidance != 1
        null = manifold.embed([""] * len(images)).to(images.dtype) if guided else None

        def compute(indices: list[int] | slice) -> Entry:
            clean, own_text = manifold.encode(images[indices]), None if text is None else text[indices]
            if self.inversion == "ddim":
                trajectory = invert(manifold, clean, steps, own_text)
            else:
                noise = draws.normal(*clean.shape[1:])
                trajectory = [*(diffuse(clean, noise, step.alpha) for step in steps), clean]
            entry = {"trajectory": torch.stack(trajectory if self.anchored else trajectory[:1], 1)}
            if own_text is not None and null is not None:
                entry["nulls"] = optimise_null_text(
                    manifold,
                    trajectory,
                    steps,
                    own_text,
                    null[indices],
                    guidance=self.guidance,
                    iterations=self.null_text_iterations,
                    learning_rate=self.null_text_rate,
                )
            return entry

        def compute_each(indices: list[int]) -> list[Entry]:
            batch = compute(indices)
            return [{name: rows[i] for name, rows in batch.items()} for i in range(len(indices))]

        if cache is None or self.inversion == "noise":  # Forward noise is cheaper than a file.
            found = compute(slice(None))
        else:
            contexts = [(manifold.fingerprint, str(manifold.dtype), self, prompt) for prompt in prompts]
            entries = cached(cache, images, contexts, compute_each)
            found = {name: torch.stack([e[name] for e in entries]).to(images.device) for name in entries[0]}
        trajectory = found["trajectory"].unbind(1)
        return Chain(manifold, steps, trajectory, text, found.get("nulls"), self.guidance, self.anchored)
