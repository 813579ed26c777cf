"""What must hold for any input, on seeded random ones. `test_faults.py` does the same for resuming."""

import csv
import random
from pathlib import Path

import pytest
import torch
from helpers import photos, predictions, quick

from aca_lightning.data import Classes
from aca_lightning.data.label_files import read_label_file
from aca_lightning.metrics.fidelity import Floor, psnr, ssim
from aca_lightning.pixels import quantize, resize


def any_images(luck):
    size = luck.randint(8, 130), luck.randint(8, 130)
    kinds = [
        photos(1, size),
        torch.rand(1, 3, *size),
        torch.rand(1, 3, *size).round(),
        torch.full((1, 3, *size), luck.choice([0.0, 0.5, 1.0])),
        resize(photos(1, 16), size),
    ]
    return quantize(torch.cat(kinds))


def assert_inside(results, sources, floor):
    assert torch.equal(results, quantize(results))
    small = max(sources.shape[-2:]) <= 64
    assert (psnr(results, sources) >= (floor.small_psnr if small else floor.psnr)).all()
    assert psnr(results, sources)[3] >= floor.small_psnr  # A flat image has no detail at any size.
    assert small or (ssim(results, sources) >= floor.ssim).all()


@pytest.mark.parametrize("seed", range(20))
def test_any_edit_ends_inside_any_floor(seed):
    luck = random.Random(seed)
    torch.manual_seed(seed)
    sources, floor = any_images(luck), Floor(luck.uniform(30, 40), luck.uniform(15, 30), luck.uniform(0.5, 0.98))
    edits = 10 ** luck.uniform(-2, 1) * resize(torch.randn(5, 3, *[luck.choice([1, 6, 100])] * 2), sources.shape)
    limits = floor.of(sources)
    assert_inside(results := limits.enforce(limits.hold(sources + edits)), sources, floor)
    assert not torch.equal(results[0], sources[0])


@pytest.mark.parametrize("seed", range(4))
def test_aca_holds_the_floor_under_any_settings(seed, net):
    luck = random.Random(seed)
    sources = any_images(luck)
    attack = quick(radius=luck.uniform(0.1, 5), flat_weight=luck.random(), boundary=luck.random() < 0.5, seed=seed)
    assert_inside(results := attack(net, sources, predictions(net, sources)), sources, Floor())
    assert not torch.equal(results[0], sources[0])


@pytest.mark.parametrize("seed", range(40))
def test_any_spreadsheet_export_gives_its_labels(seed):
    luck = random.Random(seed)
    truth = {
        f"{luck.choice(['a b', 'é', '猫', 'x,y', 'x;y', '007', '='])}{i}.png": luck.randrange(1000) for i in range(9)
    }
    name, label, base = luck.choice([("filename", "label", 0), ("ImageId", "TrueLabel", 1), ("File Name", "class", 0)])
    columns = luck.sample([name, label, "notes"], 3)
    spell, number = luck.choice([str, str.upper, " {} ".format]), luck.choice(["{}", "{}.0", "{},00", " {} "])
    with Path("labels.csv").open("w", newline="", encoding=luck.choice(["utf-8", "utf-8-sig"])) as file:
        form = {"delimiter": luck.choice(",;\t"), "lineterminator": luck.choice(["\n", "\r\n", "\r"])}
        writer = csv.writer(file, quoting=luck.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **form)
        writer.writerows([["My labels, 2024", "", ""], []][: luck.randrange(3)])
        writer.writerow(map(spell, columns))
        for image, value in truth.items():
            cells = {name: image, label: number.format(value + base), "notes": luck.choice(["", 'a "b"', "1;2,3"])}
            writer.writerows([[cells[column] for column in columns], ["", "", ""], []][: luck.randint(1, 3)])
    rows, _ = read_label_file(Path("labels.csv"), None, Classes(1000))
    assert [(row.name, row.label) for row in rows] == list(truth.items())
