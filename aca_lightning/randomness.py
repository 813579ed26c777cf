"""Random numbers that belong to an image, not to the batch, rank or device that holds it.

Each image has a 64-bit key hashed from its 8-bit pixels and a seed. Draws are the SplitMix64 sequence
that starts at the key, computed for the whole batch at once. No global generator is read or advanced.
"""

import math
from hashlib import blake2b

import torch
from torch import Tensor

from aca_lightning.pixels import to_uint8

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64


def _mix(state: Tensor) -> Tensor:
    """SplitMix64's output function. int64 wraps like uint64; the masks make the shifts logical."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64)):
        state = (state ^ ((state >> shift) & (2 ** (64 - shift) - 1))) * factor
    return state ^ ((state >> 31) & (2**33 - 1))


class Draws:
    """One random stream per image. Each call advances all N streams and returns (N, *shape).

    `salt` (a seed, an epoch, a purpose) selects independent streams for the same images.
    """

    def __init__(self, images: Tensor, *salt: int | str) -> None:
        digest = blake2b(repr(salt).encode(), digest_size=8).digest()
        pixels = to_uint8(images.detach()).flatten(1)
        weights = _mix(torch.arange(1, pixels.shape[1] + 1, device=images.device) * _GOLDEN)
        self._state = _mix((pixels * weights).sum(1) ^ int.from_bytes(digest, signed=True))
        self._dtype = torch.promote_types(images.dtype, torch.float32)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Uniform on the open interval (low, high)."""
        steps = torch.arange(1, math.prod(shape) + 1, device=self._state.device)
        states = self._state[:, None] + steps * _GOLDEN
        self._state = states[:, -1].clone()
        unit = ((_mix(states) & (2**23 - 1)).to(self._dtype) + 0.5) / 2**23
        return (low + (high - low) * unit).view(len(states), *shape)

    def normal(self, *shape: int) -> Tensor:
        return math.sqrt(2) * torch.erfinv(self.uniform(*shape, low=-1.0))

    def integers(self, *shape: int, low: int = 0, high: int) -> Tensor:
        """Uniform on low, ..., high - 1."""
        return low + (self.uniform(*shape) * (high - low)).long().clamp(max=high - low - 1)
