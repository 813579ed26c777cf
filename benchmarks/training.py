"""Time a step of each robust recipe, as `aca finetune` takes it, on the same model and batch.

python benchmarks/training.py [--steps 10]
"""

import argparse
import logging
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import lightning as L
import torch
import yaml
from measuring import QUIET, hardware, header, photographs, row

from aca_lightning import FineTuning

ROOT = Path(__file__).parent.parent


def step_seconds(settings, precision, steps):
    moments = []
    clock = L.pytorch.callbacks.LambdaCallback(on_train_batch_end=lambda *_: moments.append(time.perf_counter()))
    data = [(image, i % 10) for i, image in enumerate(photographs(128, 32))] * (steps + 2)
    with tempfile.TemporaryDirectory() as out:
        module = FineTuning(ROOT / "checkpoints/cifar10-standard", data, out, held_out=0, new_head=False, **settings)
        L.Trainer(max_epochs=1, devices=1, precision=precision, callbacks=[clock], **QUIET).fit(module)
    return statistics.median(torch.tensor(moments[1:], dtype=torch.float64).diff().tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--precision", default="bf16-mixed")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    cases = {}
    for name in ("cifar10-pgd", "cifar10-iat", "cifar10-aca", "cifar10-standard"):
        recipe = yaml.safe_load((ROOT / "recipes/laptop" / f"{name}.yaml").read_text())
        cases[name] = {key: recipe[key] for key in ("objective", "attacks", "share") if key in recipe}
    cases["cifar10-aca, attacking the whole batch"] = {**cases["cifar10-aca"], "share": 1.0}
    print(hardware())
    header("recipe", "s/step of 128", "of a PGD-7 step")
    seconds = {}
    for name, settings in cases.items():
        seconds[name] = step_seconds(settings, options.precision, options.steps)
        row(name, seconds[name], f"{seconds[name] / seconds['cifar10-pgd']:.2f}x")


if __name__ == "__main__":
    main()
