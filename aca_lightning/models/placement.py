"""Running our own networks where the images are, without touching the originals."""

from copy import deepcopy
from itertools import chain
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


def frozen_copy(network: Network, device: torch.device, dtype: torch.dtype) -> Network:
    """In evaluation mode and without gradients. It shares the tensors that are in place already."""
    copies: dict[int, Any] = {}
    with torch.inference_mode(False):
        for tensor in chain(network.parameters(), network.buffers()):
            moved = tensor.detach().to(
                device,
                dtype if tensor.is_floating_point() else tensor.dtype,
                memory_format=torch.channels_last if tensor.ndim == 4 else torch.preserve_format,
                copy=tensor.is_inference(),
            )
            copies[id(tensor)] = nn.Parameter(moved, requires_grad=False) if isinstance(tensor, nn.Parameter) else moved
        return deepcopy(network, copies).eval()


class Placement(Generic[Network]):
    """Keeps the latest frozen copy of `network`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._copies: dict[tuple[torch.device, torch.dtype], Network] = {}

    def beside(self, images: Tensor) -> Network:
        if (key := (images.device, images.dtype)) not in self._copies:
            self._copies = {key: frozen_copy(self.network, *key)}
        return self._copies[key]
