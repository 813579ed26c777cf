"""What evaluation costs beyond its attack and victim passes, and whether its memory grows with the data.

python benchmarks/evaluation.py --data PHOTOS
"""

import argparse
import logging
import multiprocessing
import tempfile

import lightning as L
import torch
from measuring import DEVICE, hardware, header, measured, row

from aca_lightning import TransferEvaluation
from aca_lightning.data import DataSource


def evaluate(source, **settings):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as out:
        module = TransferEvaluation(source, out=out, **settings)
        trainer = L.Trainer(logger=False, enable_progress_bar=False, devices=1)
        with measured() as run:
            trainer.test(module, verbose=False)
    return module.to(DEVICE), run


def peak(source):
    return evaluate(source, attacks="fgsm", surrogates="timm/resnet18.a1_in1k", metrics=[])[1].peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="at least 150 photographs")
    parser.add_argument("--limit", type=int, default=16)
    options = parser.parse_args()
    print(hardware())

    module, whole = evaluate(DataSource(options.data, size=224, limit=options.limit))
    batches = [(x.to(DEVICE), y.to(DEVICE)) for x, y in torch.utils.data.DataLoader(module.images, module.batch_size)]
    (trial,) = module.trials
    with measured() as bare, torch.no_grad():
        for images, labels in batches:
            for batch in (images, trial.method(trial.models, images, labels)):
                for victim in module.lineup.victims.values():
                    victim(batch)
    header("images", "default evaluation, s", "attack and victim passes alone, s", "ratio")
    row(options.limit, whole.seconds, bare.seconds, whole.seconds / bare.seconds)

    header("images", "peak GB")
    for count in (15, 150):  # A fresh process for each, as memory that was freed may stay resident.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            row(count, pool.apply(peak, [DataSource(options.data, limit=count)]))


if __name__ == "__main__":
    main()
