"""How much of a run's edit falls on flat regions, where it shows.

    python benchmarks/smudges.py RUN

For each photograph: the mean absolute edit in its flattest quarter, over that in the rest. Flatness is the
variance of the grey level in a 7 px window, which is not the measure that the attack itself uses.
"""

import sys

import torch
from measuring import header, row
from torch.nn import functional as F

from aca_lightning.data import DataSource
from aca_lightning.data.images import read_image
from aca_lightning.runs.folder import RunFolder


def smudge(source, result):
    grey = source.mean(0)[None]
    mean, square = (F.avg_pool2d(x, 7, 1, 3, count_include_pad=False) for x in (grey, grey**2))
    edit = (result - source).abs().mean(0).flatten()[(square - mean**2).flatten().argsort()]
    return edit[: len(edit) // 4].mean() / edit[len(edit) // 4 :].mean()


if __name__ == "__main__":
    run = RunFolder(sys.argv[1])
    images = DataSource(**run.info()["data"]).open()
    position = {entry.id: index for index, entry in enumerate(images.entries)}
    header("attack", "n", "mean", "largest", "photographs at or under 0.5")
    for attack, rows in run.records().query("psnr < 100").drop_duplicates("image").groupby("attack", sort=False):
        pairs = ((images[position[r.id]][0], read_image(run.file(r.image))) for r in rows.itertuples())
        ratios = torch.stack([smudge(*pair) for pair in pairs])
        row(attack, len(ratios), ratios.mean().item(), ratios.max().item(), int((ratios <= 0.5).sum()))
