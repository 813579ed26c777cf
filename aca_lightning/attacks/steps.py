"""The projected gradient step that ACA and the norm-bounded attacks share."""

from typing import Literal

import torch
from torch import Tensor

Norm = Literal["linf", "l2"]


def _length(batch: Tensor, order: int) -> Tensor:
    length = torch.linalg.vector_norm(batch, order, dim=(1, 2, 3), keepdim=True)
    return length.clamp(min=torch.finfo(batch.dtype).tiny)


def accumulate(velocity: Tensor, gradient: Tensor, momentum: float) -> Tensor:
    """g <- mu g + gradient / |gradient|_1, per image (the ACA paper's equation 12)."""
    return momentum * velocity + gradient / _length(gradient, 1)


def project(delta: Tensor, radius: float, norm: Norm = "linf") -> Tensor:
    if norm == "linf":
        return delta.clamp(-radius, radius)
    return delta * (radius / _length(delta, 2)).clamp(max=1)


def ascend(delta: Tensor, direction: Tensor, step_size: float, radius: float, norm: Norm = "linf") -> Tensor:
    """The steepest step of `step_size` in `norm`, projected onto the ball (equation 13)."""
    step = direction.sign() if norm == "linf" else direction / _length(direction, 2)
    return project(delta + step_size * step, radius, norm)
