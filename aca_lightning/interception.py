"""The one thing that we patch in Lightning, which has no official way for a callback to replace a batch."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch.strategies import Strategy


class BatchInterceptor:
    """Stands in for `strategy.batch_to_device`, which every batch passes after the user's transfer hooks.

    `replace(batch, dataloader_idx)` runs outside inference mode, and returns the batch that the step will get.
    """

    def __init__(self, strategy: Strategy, replace: Callable[[Any, int], Any]) -> None:
        self.strategy, self.replace, self.active = strategy, replace, True
        self.transfer = strategy.batch_to_device
        vars(strategy)["batch_to_device"] = self

    def __call__(self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0) -> Any:
        batch = self.transfer(batch, device, dataloader_idx=dataloader_idx)
        try:
            with torch.inference_mode(False):
                return self.replace(batch, dataloader_idx) if self.active else batch
        except StopIteration as error:  # Lightning would take it for the end of the data.
            raise RuntimeError("The attack or the model raised StopIteration.") from error

    def remove(self) -> None:
        """Interceptors are chained, and end in any order: each comes off once all above it have ended."""
        self.active = False
        attributes = vars(self.strategy)
        while isinstance(top := attributes.get("batch_to_device"), BatchInterceptor) and not top.active:
            attributes["batch_to_device"] = top.transfer
        if getattr(top, "__func__", None) is type(self.strategy).batch_to_device:
            del attributes["batch_to_device"]
