"""Null-text optimisation (Mokady et al., 2023): lines 4 to 9 of the ACA paper's Algorithm 1."""

from collections.abc import Sequence

import torch
from torch import Tensor

from aca_lightning.manifolds.base import Manifold
from aca_lightning.manifolds.ddim import Step, guide, move


def optimise_null_text(
    manifold: Manifold,
    trajectory: Sequence[Tensor],
    steps: Sequence[Step],
    text: Tensor,
    null: Tensor,
    *,
    guidance: float,
    iterations: int,
    learning_rate: float,
) -> Tensor:
    """One null embedding per step, (N, steps, tokens, width), that keeps guided sampling on `trajectory`.

    Each step starts from the previous step's embedding, and each image stops on its own.
    """
    latents, found = trajectory[0], []
    for i, (step, wanted) in enumerate(zip(steps, trajectory[1:], strict=True)):
        with torch.no_grad():
            conditional = manifold.noise(latents, step.timestep, text)

        def advance(null: Tensor, latents: Tensor = latents, noise: Tensor = conditional, step: Step = step) -> Tensor:
            guided = guide(noise, manifold.noise(latents, step.timestep, null), guidance)
            return move(latents, guided, step.alpha, step.next_alpha)

        trial = null.clone().requires_grad_()
        # Adam works element by element, so one optimiser serves the batch as N separate ones would.
        adam = torch.optim.Adam([trial], learning_rate * (1 - i / max(100, len(steps))))
        active = torch.ones(len(latents), dtype=torch.bool, device=latents.device)
        for _ in range(iterations):
            with torch.enable_grad():
                errors = (advance(trial) - wanted).square().mean((1, 2, 3))
                (trial.grad,) = torch.autograd.grad(errors.sum(), trial)
            adam.step()
            null = trial.detach().where(active[:, None, None], null)
            active &= errors >= 1e-5 + 2e-5 * i
            if not active.any():
                break
        found.append(null)
        latents = advance(null)
    return torch.stack(found, 1)
