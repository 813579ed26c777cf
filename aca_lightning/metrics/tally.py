"""The running figures of one attack on one model."""

import torch
from torch import Tensor

from aca_lightning.metrics.fidelity import psnr, ssim
from aca_lightning.metrics.outcomes import is_success, predict

_NAMES = ("clean_acc", "robust_acc", "asr", "psnr", "ssim")


class Tally:
    """Plain sums, not a torchmetrics state: that cannot be reset in inference mode and updated outside it."""

    def __init__(self, sums: Tensor | None = None) -> None:
        self.sums = torch.zeros(1 + len(_NAMES), dtype=torch.float64) if sums is None else sums
        self.seen = 0

    def add(
        self,
        clean: Tensor,
        adversarial: Tensor,
        clean_logits: Tensor,
        logits: Tensor,
        labels: Tensor,
        targets: Tensor | None,
        count: int,
    ) -> None:
        """Count the first `count` images of a batch."""
        predictions = predict(logits)
        columns = (
            torch.ones_like(labels),
            predict(clean_logits) == labels,
            predictions == labels,
            is_success(predictions, labels, targets),
            psnr(adversarial, clean),
            ssim(adversarial, clean),
        )
        rows = torch.stack([column.to(clean.dtype) for column in columns], 1)[:count]
        self.sums = self.sums + rows.cpu().double().sum(0)
        self.seen += len(labels)

    def figures(self) -> dict[str, float]:
        count, *totals = self.sums.tolist()
        return {name: total / count for name, total in zip(_NAMES, totals, strict=True)} if count else {}
