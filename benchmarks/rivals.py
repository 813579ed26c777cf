"""torchattack's MI-FGSM and BSR under our call signature, for `--attacks benchmarks/rivals.py:bsr`."""

import random

import numpy as np
import torch
import torchattack


def _rival(kind, **settings):
    def attack(model, images, labels):
        for seed in (random.seed, np.random.seed, torch.manual_seed):  # It draws from the global generators.
            seed(0)
        # It calls backward(), which would also differentiate the weights.
        weights = [p for member in getattr(model, "models", [model]) for p in member.parameters() if p.requires_grad]
        for weight in weights:
            weight.requires_grad_(False)
        try:
            return kind(model, device=images.device, **settings)(images, labels).detach()
        finally:
            for weight in weights:
                weight.requires_grad_(True)

    return attack


def bsr(radius=8 / 255):
    return _rival(torchattack.BSR, eps=radius)


def mifgsm(radius=8 / 255):
    return _rival(torchattack.MIFGSM, eps=radius)
