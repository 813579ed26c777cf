"""Run by test_distributed.py: fit and validate five images, and save what each process saw."""

import sys

import torch
from helpers import Plain, photos, predictions, quick, small_net, trainer
from torch.utils.data import DataLoader, TensorDataset

from aca_lightning import ACACallback


class Saving(Plain):
    def on_validation_end(self):
        torch.save([images for images, _ in self.seen], f"{sys.argv[1]}-{self.global_rank}.pt")


def run(strategy):
    images = photos(5)
    labels = predictions(small_net(), images)
    labels[0] = (labels[0] + 1) % 5  # The image that DDP repeats is the only wrong one.
    data = DataLoader(TensorDataset(images, labels), 2)
    devices = 1 if strategy == "auto" else 2
    options = {"devices": devices, "strategy": strategy, "precision": "64-true", "max_epochs": 1}
    runner = trainer(callbacks=[ACACallback(quick(), share=0.5)], **options)
    (logged,) = runner.validate(Saving(), data, verbose=False)
    if strategy == "ddp":
        runner.fit(Plain(), data)
    return logged if runner.is_global_zero else None


if __name__ == "__main__" and (figures := run(sys.argv[1])):
    torch.save(figures, "figures.pt")
