"""Trying many candidates for each image, in passes of a sensible size."""

from collections.abc import Callable

import torch
from torch import Tensor

from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.pixels import quantize

Render = Callable[[Tensor, slice], Tensor]
"""Makes (rows, trials, C, H, W) candidates for some rows of the batch and a range of trials."""


@torch.no_grad()
def first_success(surrogate: Surrogate, images: Tensor, goal: Goal, trials: int, render: Render) -> Tensor:
    """Each image's first candidate that reaches the goal, or else its last. Images there already are left alone."""
    result, rows, done = images.clone(), (~surrogate.fooled(images, goal)).nonzero()[:, 0], 0
    while len(rows) and done < trials:
        # Most images succeed early, so a pass takes more trials only as the search goes on.
        count = max(1, min(surrogate.images_per_pass(images) // len(rows), 1 + done // 4, trials - done))
        candidates = quantize(render(rows, slice(done, done + count)))
        fooled = surrogate.fooled(candidates.flatten(0, 1), goal.part(rows.repeat_interleave(count))).view(-1, count)
        fooled[:, -1] |= done + count == trials
        found = fooled.any(1)
        result[rows[found]] = candidates[found, fooled[found].byte().argmax(1)]
        rows, done = rows[~found], done + count
    return result


@torch.no_grad()
def gains(surrogate: Surrogate, images: Tensor, goal: Goal, trials: int, render: Render) -> Tensor:
    """(N, trials): how far past the decision boundary each candidate is."""
    rows, count = torch.arange(len(images), device=images.device), surrogate.images_per_pass(images) // len(images)
    columns = []
    for first in range(0, trials, max(1, count)):
        candidates = render(rows, slice(first, min(trials, first + max(1, count))))
        logits = surrogate(quantize(candidates.flatten(0, 1))).unflatten(0, candidates.shape[:2])
        columns += [goal.loss(trial, "hard_margin") for trial in logits.unbind(1)]
    return torch.stack(columns, 1)
