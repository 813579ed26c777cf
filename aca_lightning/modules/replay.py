"""Earlier adversarial examples, for attacks that are too dear to run on every batch."""

import torch
from torch import Tensor

from aca_lightning.pixels import to_uint8
from aca_lightning.randomness import Draws


class Replay:
    """Holds the latest `capacity` examples with their sources, as bytes in host memory."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.rows: list[tuple[Tensor, int]] = []

    def add(self, clean: Tensor, attacked: Tensor, labels: Tensor) -> None:
        pairs = to_uint8(torch.stack([clean, attacked], 1)).cpu()
        self.rows += [(pair.clone(), label) for pair, label in zip(pairs, labels.tolist(), strict=True)]
        del self.rows[: -self.capacity]

    def extend(self, batch: tuple[Tensor, ...], count: int, step: int) -> tuple[Tensor, ...]:
        """(clean, attacked, labels) with up to `count` different stored examples after them."""
        if not self.rows or not count:
            return batch
        chosen = Draws(batch[0][:1], step, "replay").uniform(len(self.rows))[0].argsort()[:count]
        pairs, labels = zip(*(self.rows[row] for row in chosen.tolist()), strict=True)
        stored = *(torch.stack(pairs).to(batch[0]) / 255).unbind(1), batch[2].new_tensor(labels)
        return tuple(torch.cat(both) for both in zip(batch, stored, strict=True))
