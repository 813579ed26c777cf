"""Targeted success by class, and a gallery with a row for each target.

python recipes/analyses/targets.py runs/style-targeted
"""

import sys

import torch
from torchvision.utils import save_image

from aca_lightning.data import Classes, DataSource
from aca_lightning.data.images import read_image
from aca_lightning.pixels import resize
from aca_lightning.runs.folder import RunFolder

PAIRS = 8


def main(folder):
    run = RunFolder(folder)
    records, info = run.records(), run.info()
    names = records.target.map(Classes(info["classes"], info["class_names"]).name)
    hits = (records.prediction == records.target).groupby([records.victim, names, records.attack])
    print((100 * hits.mean()).round().unstack().assign(n=hits.size().unstack().min(axis=1)).to_string())

    sources = DataSource(**info["data"]).open()
    position = {entry.id: index for index, entry in enumerate(sources.entries)}
    for number, (attack, rows) in enumerate(records.drop_duplicates("image").groupby("attack", sort=False), 1):
        sheet = torch.ones(rows.target.nunique(), PAIRS, 2, 3, 96, 96)
        for line, (_, aimed) in enumerate(rows.groupby("target")):
            for place, row in enumerate(aimed.head(PAIRS).itertuples()):
                pair = torch.stack([sources[position[row.id]][0], read_image(run.file(row.image))])
                sheet[line, place] = resize(pair, 96)
        save_image(sheet.flatten(0, 2), path := run.path / f"targets-{number}.png", nrow=2 * PAIRS)
        print(f"{attack}: sources beside results in {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
