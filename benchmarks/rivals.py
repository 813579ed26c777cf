"""torchattack's MI-FGSM and BSR under our call signature, for `--attacks benchmarks/rivals.py:bsr`."""

import random

import numpy as np
import torch
import torchattack

from aca_lightning.attacks import as_attack


def _rival(kind, **settings):
    def attack(model, images, labels):
        for seed in (random.seed, np.random.seed, torch.manual_seed):  # It draws from the global generators.
            seed(0)
        return kind(model, device=images.device, **settings)(images, labels)

    return as_attack(attack)


def bsr(radius=8 / 255):
    return _rival(torchattack.BSR, eps=radius)


def mifgsm(radius=8 / 255):
    return _rival(torchattack.MIFGSM, eps=radius)
