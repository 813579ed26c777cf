"""The losses of robust training. Each takes a model, a clean batch, its attacked twin and their labels.

The two batches share one pass. Apart, BatchNorm would normalise each by its own statistics, which it cannot do later.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.randomness import Draws

Model = Callable[[Tensor], Tensor]
Criterion = Callable[[Tensor, Tensor], Tensor]


def divergence(clean_logits: Tensor, logits: Tensor) -> Tensor:
    """KL(p(x) || p(x')) of each image."""
    return F.kl_div(logits.log_softmax(1), clean_logits.log_softmax(1), reduction="none", log_target=True).sum(1)


def trades_attack(clean_logits: Tensor, logits: Tensor) -> Tensor:
    """What TRADES's attack raises. The divergence is flat at the source, so a trace of cross-entropy starts it."""
    start = F.cross_entropy(logits, clean_logits.argmax(1), reduction="none")
    return divergence(clean_logits, logits) + 1e-3 * start


def trades(model: Model, criterion: Criterion, clean: Tensor, attacked: Tensor, labels: Tensor, beta: float) -> Tensor:
    """Zhang et al., 2019: fit the clean batch, and keep its twin's predictions close."""
    clean_logits, logits = model(torch.cat([clean, attacked])).chunk(2)
    return criterion(clean_logits, labels) + beta * divergence(clean_logits, logits).mean()


def interpolated(
    model: Model, criterion: Criterion, clean: Tensor, attacked: Tensor, labels: Tensor, draws: Draws
) -> Tensor:
    """Lamb et al., 2019: the mean of the two batches' mixup losses, drawn independently."""
    luck = draws.uniform(2, 2)
    weights, others = luck[0, :, 0], luck[:, :, 1].T.argsort()
    mixed = [batch[others[i]].lerp(batch, weights[i].to(batch)) for i, batch in enumerate((clean, attacked))]
    halves = zip(model(torch.cat(mixed)).chunk(2), weights, others, strict=True)
    return torch.stack([w * criterion(z, labels) + (1 - w) * criterion(z, labels[o]) for z, w, o in halves]).mean()
