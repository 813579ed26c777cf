"""Optimisers under which each image of a batch runs, and stops, on its own."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from aca_lightning.pixels import per_image


class Descent:
    """Adam on (N, ...) `values`. Iterating yields the rows that are still running, and their values."""

    def __init__(self, values: Tensor, learning_rate: float, steps: int) -> None:
        self.values, self.steps = values.detach().clone().contiguous(), steps
        self.rows = torch.arange(len(values), device=values.device)
        self._adam = torch.optim.Adam([self.values], learning_rate)

    def __iter__(self) -> Iterator[tuple[int, Tensor, Tensor]]:
        for step in range(self.steps):
            if not len(self.rows):
                return
            self._current = self.values[self.rows].requires_grad_()
            yield step, self.rows, self._current

    def lower(self, losses: Tensor, stop: Tensor | None = None) -> None:
        """Take a step on the running rows' `losses`, then drop the rows that `stop`."""
        (gradient,) = torch.autograd.grad(losses.sum(), self._current)
        self.values.grad = torch.zeros_like(self.values).index_copy_(0, self.rows, gradient.nan_to_num(0, 0, 0))
        self._adam.step()
        if stop is not None:
            self.rows = self.rows[~stop]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return per_image((a * b).sum((1, 2, 3)))


def lbfgs(start: Tensor, gradient_at: Callable[[Tensor], Tensor], iterations: int) -> Tensor:
    """L-BFGS with unit steps, as PyTorch's without a line search, but with a history for each image."""
    point, gradient = start, gradient_at(start)
    scale = 1 / per_image(gradient.abs().sum((1, 2, 3))).clamp(min=1)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    for iteration in range(iterations):
        direction, weights = -gradient, []
        for move, change, rho in reversed(history):
            weights.append(rho * _dot(move, direction))
            direction = direction - weights[-1] * change
        direction = scale * direction
        for (move, change, rho), weight in zip(history, reversed(weights), strict=True):
            direction = direction + (weight - rho * _dot(change, direction)) * move
        point = point + direction
        if iteration < iterations - 1:
            previous, gradient = gradient, gradient_at(point)
            change = gradient - previous
            curved = (curvature := _dot(change, direction)) > 1e-10  # Other pairs get no weight.
            history.append((direction, change, (1 / curvature).where(curved, 0)))
            scale = (curvature / _dot(change, change)).where(curved, scale if iteration else 1)
    return point
