"""k-means for a batch of point sets at once."""

import torch
from torch import Tensor
from torch.nn import functional as F


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """(N, P) indices into (N, K, D) `centres`, for (N, P, D) `points`."""
    return (centres.square().sum(2)[:, None] - 2 * points @ centres.mT).argmin(2)


def kmeans(points: Tensor, count: int, iterations: int = 10) -> Tensor:
    """(N, count, D) centres. Each starts at the point furthest from those before it, so nothing is random."""
    starts = [points.mean(1, keepdim=True)]
    distances = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        distances = distances.minimum((points - starts[-1]).square().sum(2))
        starts.append(points.take_along_dim(distances.argmax(1)[:, None, None], 1))
    centres = torch.cat(starts, 1)
    for _ in range(iterations):
        members = F.one_hot(nearest(points, centres), count).to(points)
        sizes = members.sum(1)[..., None]
        centres = (members.mT @ points / sizes.clamp(min=1)).where(sizes > 0, centres)
    return centres
