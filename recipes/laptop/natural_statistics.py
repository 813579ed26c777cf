"""Estimate a checkpoint's BatchNorm statistics again, on natural images and without their labels.

    python recipes/laptop/natural_statistics.py runs/cifar10-non-robust-features OUT [--data DIR]

The few large steps of the small non-robust data set leave more grain than photographs have, and a model trained on
it normalises them wrongly.
"""

import argparse
from pathlib import Path

from torch.optim.swa_utils import update_bn
from torch.utils.data import DataLoader

from aca_lightning import load_classifier
from aca_lightning.data import DataSource
from aca_lightning.models.loading import save_classifier


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="uoft-cs/cifar10")
    parser.add_argument("--limit", type=int, default=2048)
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists already.")

    model = load_classifier(options.model)
    images = DataSource(options.data, labels="none", limit=options.limit).open(training=True)
    update_bn(DataLoader(images, 256), model)
    save_classifier(options.out, model, model(images[0][0][None]).shape[1])


if __name__ == "__main__":
    main()
