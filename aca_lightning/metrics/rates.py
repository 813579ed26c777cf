"""Shares of images, each with its n and a 95% interval."""

from collections.abc import Iterable
from typing import TypedDict

import torch
from scipy.stats import norm
from torch import Tensor
from torchmetrics import Metric

_Z = float(norm.ppf(0.975))


class Figure(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    n: int


class Rate(Metric):
    """The mean of one outcome in [0, 1] per image, with Wilson's score interval.

    For an outcome that averages several victims, n stays the number of images. Its variance is then at most
    that of a yes or no, so the interval errs on the wide side.
    """

    full_state_update = False
    hits: Tensor
    count: Tensor

    def __init__(self, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("hits", torch.tensor(0.0, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, outcomes: Tensor) -> None:
        self.hits = self.hits + outcomes.sum()
        self.count = self.count + outcomes.numel()

    def compute(self) -> Tensor:
        """(value, low, high)."""
        value, total = self.hits / self.count, self.count + _Z**2
        centre = (self.hits + _Z**2 / 2) / total
        reach = _Z * (self.hits * (1 - value) + _Z**2 / 4).sqrt() / total
        return torch.stack([value, (centre - reach).minimum(value), (centre + reach).maximum(value)]).clamp(0, 1)


def rate(outcomes: Iterable[float]) -> Figure:
    """The figure for outcomes that one process holds in full."""
    values = torch.tensor(list(outcomes), dtype=torch.float64)
    if not len(values):
        return Figure(value=None, low=None, high=None, n=0)
    metric = Rate(sync_on_compute=False)
    metric.update(values)
    value, low, high = metric.compute().tolist()
    return Figure(value=value, low=low, high=high, n=len(values))
