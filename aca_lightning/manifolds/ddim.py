"""Deterministic DDIM sampling and its inverse (the ACA paper's equations 2, 3 and 5)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aca_lightning.errors import InputError
from aca_lightning.manifolds.base import Manifold


class Step(NamedTuple):
    """One denoising step, from the signal level `alpha` at `timestep` to `next_alpha`."""

    timestep: int
    alpha: float
    next_alpha: float


def timestep_at(manifold: Manifold, noise: float) -> int:
    """The timestep whose ratio of noise to signal, sqrt((1 - alpha) / alpha), is nearest `noise`."""
    alpha = 1 / (1 + noise**2)
    if alpha < 0.98 * manifold.alphas[-1]:
        most = math.sqrt(1 / manifold.alphas[-1] - 1)
        raise InputError(f"This manifold knows noise levels up to {most:.2f}, not {noise}. Lower noise.")
    return min(range(len(manifold.alphas)), key=lambda t: abs(manifold.alphas[t] - alpha))


def schedule(manifold: Manifold, steps: int, noise: float | None = None) -> list[Step]:
    """Even steps down from the level `noise`, or over the whole range (980, 960, ..., 0 for 50 steps)."""
    top = len(manifold.alphas) if noise is None else timestep_at(manifold, noise)
    if steps > top:
        raise InputError(f"{steps} steps do not fit into {top} timesteps. Lower steps, or raise noise.")
    if noise is None:
        times = [i * (top // steps) for i in reversed(range(steps))]
    else:
        times = [top * i // steps for i in range(steps, 0, -1)]
    alphas = [manifold.alphas[t] for t in [*times, 0]]
    return [Step(t, alphas[i], alphas[i + 1]) for i, t in enumerate(times)]


def diffuse(clean: Tensor, noise: Tensor, alpha: float) -> Tensor:
    """Equation 10."""
    return math.sqrt(alpha) * clean + math.sqrt(1 - alpha) * noise


def estimate_clean(latents: Tensor, noise: Tensor, alpha: float) -> Tensor:
    """Equation 10, solved for the clean latent."""
    return (latents - math.sqrt(1 - alpha) * noise) / math.sqrt(alpha)


def move(latents: Tensor, noise: Tensor, alpha: float, next_alpha: float) -> Tensor:
    """Carry `latents` from one signal level to another, given their `noise`. Works in both directions."""
    return diffuse(estimate_clean(latents, noise, alpha), noise, next_alpha)


def guide(conditional: Tensor, unconditional: Tensor, guidance: float) -> Tensor:
    """Classifier-free guidance."""
    return unconditional + guidance * (conditional - unconditional)


def denoise(
    manifold: Manifold,
    latents: Tensor,
    step: Step,
    text: Tensor | None = None,
    null: Tensor | None = None,
    guidance: float = 1.0,
) -> Tensor:
    """One DDIM step, guided away from the `null` embedding if there is one."""
    if text is None or null is None:
        noise = manifold.noise(latents, step.timestep, text)
    else:
        both = manifold.noise(torch.cat([latents, latents]), step.timestep, torch.cat([text, null]))
        noise = guide(both[: len(latents)], both[len(latents) :], guidance)
    return move(latents, noise, step.alpha, step.next_alpha)


@torch.no_grad()
def invert(manifold: Manifold, clean: Tensor, steps: Sequence[Step], text: Tensor | None) -> list[Tensor]:
    """The unguided trajectory [z_T, ..., z_0] that ends at `clean`."""
    trajectory = [clean]
    for step in reversed(steps):
        noise = manifold.noise(trajectory[0], step.timestep, text)
        trajectory.insert(0, move(trajectory[0], noise, step.next_alpha, step.alpha))
    return trajectory
