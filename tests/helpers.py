"""Small real models and data that many tests share."""

import json
import subprocess
import sys
from pathlib import Path

import lightning as L
import torch
from torch import nn
from torch.nn import functional as F

from aca_lightning import ACA
from aca_lightning.data import PHOTOS
from aca_lightning.data.images import read_image, write_png
from aca_lightning.pixels import quantize, resize

ROOT = Path(__file__).parent.parent
STANDARD, VGG = (str(ROOT / "checkpoints" / f"cifar10-{name}") for name in ("standard", "vgg"))
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def photos(count=4, size=32):
    """Distinct crops of the bundled photographs, on the 8-bit grid."""
    sources = [read_image(path)[None] for path in sorted(PHOTOS.glob("*.jpg"))]
    crops = [sources[i % 4][..., 9 * (i // 4) :, 13 * (i // 4) :] for i in range(count)]
    return quantize(torch.cat([resize(crop, size) for crop in crops]))


def small_net(seed=0, classes=5):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(
            nn.Conv2d(3, 8, 3, 2),
            nn.BatchNorm2d(8),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(128, classes),
        ).eval()


def predictions(model, images):
    with torch.no_grad():
        return model(images).argmax(1)


def quick(**settings):
    """The real loop on the bundled denoiser, with few iterations."""
    return ACA.fast(**{"iterations": 2, "views": 2, "precision": "float32", **settings})


def trainer(**options):
    return L.Trainer(**{"accelerator": "cpu", **QUIET, **options})


class Plain(L.LightningModule):
    """A user's module, which knows nothing of attacks. It remembers the batches that it was given."""

    def __init__(self, net=None):
        super().__init__()
        self.net, self.seen = net or small_net(), []

    def forward(self, images):
        return self.net(images)

    def training_step(self, batch, batch_idx):
        self.seen.append(batch)
        return F.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.seen.append(batch)

    test_step = predict_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def image_folder(folder, model, count=7, size=32, base=0):
    """Images and a `labels.csv` that holds the model's own predictions."""
    images = photos(count, size)
    labels = predictions(model, images).tolist()
    for i, image in enumerate(images):
        write_png(folder / "images" / f"{i}.png", image)
    rows = "".join(f"{i}.png,{label + base}\n" for i, label in enumerate(labels))
    (folder / "labels.csv").write_text("filename,label\n" + rows)
    return folder


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def clip_tokenizer(folder):
    """A real CLIP tokenizer with one token per letter."""
    from transformers import CLIPTokenizer

    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return CLIPTokenizer.from_pretrained(folder, model_max_length=16)
