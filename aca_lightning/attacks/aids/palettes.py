"""Natural Color Fool's library: for each kind of region, up to 20 colour distributions that it takes in nature.

The attack ends in one affine colour map, so a distribution is needed only by its mean and second moment.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.clustering import kmeans, nearest
from aca_lightning.attacks.aids.colour import UNIT_LAB
from aca_lightning.attacks.aids.segmentation import ADE_CLASSES
from aca_lightning.errors import InputError, loading
from aca_lightning.models.weights import downloaded
from aca_lightning.randomness import Draws

PUBLISHED = "https://github.com/VL-Group/Natural-Color-Fool/releases/download/data/150_20_hist.zip"
_ENTRIES = 20


def colour_moments(lab: Tensor) -> Tensor:
    """(..., 12, pixels) from (..., 3, pixels): each colour, then its outer product with itself."""
    return torch.cat([lab, (lab.unsqueeze(-2) * lab.unsqueeze(-3)).flatten(-3, -2)], -2)


def mean_and_covariance(moments: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 3) and (..., 3, 3) from (..., 12) averaged `colour_moments`."""
    mean = moments[..., :3]
    return mean, moments[..., 3:].unflatten(-1, (3, 3)) - mean[..., None] * mean[..., None, :]


@dataclass(frozen=True)
class Palettes:
    """`moments` is (kinds, entries, 12), and `counts` says how many entries of each kind are in use."""

    moments: Tensor
    counts: Tensor

    @classmethod
    def of(cls, entries: list[Tensor]) -> "Palettes":
        """From each kind's (entries, 12). A kind without any draws from those of all others."""
        everything = torch.cat(entries)
        filled = [own if len(own) else everything[:: -(-len(everything) // _ENTRIES)] for own in entries]
        return cls(torch.nn.utils.rnn.pad_sequence(filled, batch_first=True), torch.tensor(list(map(len, filled))))

    def draw(self, areas: Tensor, count: int, draws: Draws) -> Tensor:
        """(N, count, 12): the moments of images whose regions, of (N, kinds) `areas`, each take a random entry."""
        kinds = torch.arange(areas.shape[1], device=areas.device)
        entries = (draws.uniform(count, len(kinds)) * self.counts.to(areas.device)).long()
        return (areas[:, None, :, None] * self.moments.to(areas)[kinds, entries]).sum(2)


def read_palettes(source: str | Path) -> Palettes:
    """From the published RGB histograms: an .npy file, or a zip file of it, of shape (150, entries, b, b, b)."""
    with loading("colour library (ncf-local does without it)", source):
        histograms = np.load(downloaded(source) if source == PUBLISHED else source, mmap_mode="r")
        if not isinstance(histograms, np.ndarray):
            with histograms as archive:
                histograms = archive[archive.files[0]]
    if histograms.ndim != 5 or len(histograms) != ADE_CLASSES or len(set(histograms.shape[2:])) != 1:
        raise InputError(f"{source} has the shape {histograms.shape}, not ({ADE_CLASSES}, entries, bins, bins, bins).")
    levels = torch.arange(histograms.shape[2], dtype=torch.float64) / histograms.shape[2]
    moments = colour_moments(UNIT_LAB.of(torch.cartesian_prod(levels, levels, levels).T[..., None])[..., 0])
    entries = []
    for kind in histograms:
        weights = torch.from_numpy(np.array(kind, np.float64)).flatten(1)
        entries.append(F.normalize(weights[weights.sum(1) > 0], 1) @ moments.T)
    return Palettes.of(entries)


def learn_palettes(areas: Tensor, moments: Tensor) -> Palettes:
    """From the regions of some images: their (images, kinds) areas and (images, kinds, 12) moments.

    Each kind's regions are clustered by mean colour, and the one nearest each centre is kept.
    """
    entries = []
    for regions, area in zip(moments.unbind(1), areas.unbind(1), strict=True):
        if len(regions := regions[area > 0.01]) > _ENTRIES:
            colours = regions[None, :, :3]
            regions = regions[nearest(kmeans(colours, _ENTRIES), colours)[0].unique()]
        entries.append(regions)
    return Palettes.of(entries)
