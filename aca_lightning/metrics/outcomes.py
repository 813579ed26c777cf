"""What counts as a prediction and as a successful attack. Works on tensors and on pandas columns."""

from typing import Any

from torch import Tensor

NO_PREDICTION = -1


def predict(logits: Tensor) -> Tensor:
    """The top class, or `NO_PREDICTION` where the logits hold NaN or have no finite maximum."""
    return logits.argmax(1).where(logits.amax(1).isfinite(), NO_PREDICTION)


def is_wrong(predictions: Any, labels: Any) -> Any:
    """An error names another class. NaN names none, so it is neither correct nor a success."""
    return (predictions != labels) & (predictions != NO_PREDICTION)


def is_success(predictions: Tensor, labels: Tensor, targets: Tensor | None) -> Tensor:
    return is_wrong(predictions, labels) if targets is None else predictions == targets


def near_chance(classes: int) -> float:
    """The accuracy a tenth of the way from guessing to perfect."""
    return 1 / classes + 0.1 * (1 - 1 / classes)
