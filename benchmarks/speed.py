"""Time every attack through every interface, in one process.

    python benchmarks/speed.py [--sizes 32 224 1024] [--attacks aca-fast ...]

Needs torchattack. Images are crops of the bundled photographs, on which nothing was tuned.
"""

import argparse
import contextlib
import io
import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import lightning as L
import rivals
import torch
from measuring import DEVICE, QUIET, Flops, classifier_name, hardware, header, measured, passes, photographs, row
from torch.nn import functional as F

from aca_lightning import ACA, ACACallback, ACATransform, create_attack, load_classifier
from aca_lightning.cli import main as cli
from aca_lightning.data.images import write_png

LARGE_BATCH = {32: 256, 224: 64, 1024: 16} if DEVICE.type == "cuda" else {32: 64, 224: 8, 1024: 2}
ATTACKS = {
    "aca": ACA,
    "aca-fast": ACA.fast,
    "aca-paper": partial(ACA.paper, manifold=ACA.manifold, precision="auto"),
    "mifgsm": partial(create_attack, "mifgsm"),
    "torchattack MIFGSM": rivals.mifgsm,
    "torchattack BSR": rivals.bsr,
}


class Module(L.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        return self.model(images)

    def validation_step(self, batch):
        self(batch[0])

    def training_step(self, batch):
        return F.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


def interfaces(name, attack, model_name, model, images, labels, scratch):
    """Calls that each attack the batch once. Lightning's and the command's own start-up are counted."""
    trainer = partial(L.Trainer, callbacks=[ACACallback(attack)], devices=1, max_epochs=1, **QUIET)
    loader = torch.utils.data.DataLoader([(images.cpu(), labels.cpu())], None)
    for index, image in enumerate(images):
        write_png(scratch / "data" / f"{index}.png", image)
    command = ["generate", "--data", scratch / "data", "--surrogate", model_name, "--attacks", name]
    command += ["--batch-size", len(images), "--out", scratch / "out", "--trainer.devices", 1]

    def generate():
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli([str(argument) for argument in command]) == 0

    return {
        "transform": lambda: ACATransform(attack, model)(images, labels),
        "callback": lambda: trainer().validate(Module(model), loader, verbose=False),
        "training step": lambda: trainer().fit(Module(model), loader),
        "aca generate": generate,
    }


def classifier_alone(model, images, times):
    """Forward and backward passes of the classifier, and nothing else."""
    for chunk in images.repeat(times, 1, 1, 1).split(64 if DEVICE.type == "cuda" else 4):
        torch.autograd.grad(model(chunk := chunk.clone().requires_grad_()).sum(), chunk)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=list(LARGE_BATCH), choices=list(LARGE_BATCH))
    parser.add_argument("--attacks", nargs="+", default=list(ATTACKS), choices=list(ATTACKS))
    parser.add_argument("--interfaces", nargs="*", default=["aca-fast"], help="attacks to time through all")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(hardware())
    attacks = {name: ATTACKS[name]() for name in options.attacks}
    others = ["transform", "callback", "training step", "aca generate"]
    header("px", "batch", "attack", "s/image", "peak GB", "GFLOP/image", "denoiser + classifier passes", *others)
    for size in options.sizes:
        model_name = classifier_name(size)
        model = load_classifier(model_name)
        work = {}
        for count in (1, LARGE_BATCH[size]):
            images = photographs(count, size).to(DEVICE)
            labels = model.to(DEVICE)(images).argmax(1)
            for name, attack in attacks.items():
                # A CPU needs minutes for these; recipes/laptop/table4-presets.yaml times the paper's loop in batches.
                slow = (name == "aca-paper" and (size, count) != (32, 1)) or (name.endswith("BSR") and size == 1024)
                if slow and DEVICE.type == "cpu":
                    continue
                call = partial(attack, model.to(DEVICE), images, labels)
                if count == 1:  # This also warms it up.
                    with Flops() as flops, passes("UNet2DModel", "SmallUNet", "Classifier") as counts:
                        call()
                    seen = counts["Classifier", True] + counts["Classifier", False]
                    work[name] = flops.total / 1e9, f"{counts.total() - seen} + {seen}", seen
                with measured() as direct:
                    call()
                ratios = []
                if name in options.interfaces:
                    with tempfile.TemporaryDirectory() as scratch:
                        for through in interfaces(
                            name, attack, model_name, model, images, labels, Path(scratch)
                        ).values():
                            with measured() as timed:
                                through()
                            ratios.append(f"{timed.seconds / direct.seconds:.2f}x")
                row(size, count, name, direct.seconds / count, direct.peak, *work[name][:2], *(ratios or [""] * 4))
                if name == "aca-fast" and size == 224:
                    with measured() as alone:
                        classifier_alone(model.to(DEVICE), images, work[name][2])
                    row(size, count, "its classifier passes alone", alone.seconds / count, alone.peak, *[""] * 6)


if __name__ == "__main__":
    main()
