import runpy
import sys
from pathlib import Path

import pandas as pd
import torch
from helpers import ROOT, STANDARD, VGG, image_folder, photos, trainer

from aca_lightning import TransferEvaluation, load_classifier
from aca_lightning.data.images import read_image


def script(name):
    return runpy.run_path(str(ROOT / "recipes" / "analyses" / f"{name}.py"))


def test_sides_and_targets(resnet, capsys):
    victims = {"R": VGG, "NR": STANDARD, "twin": STANDARD}
    settings = {"attacks": "pgd", "surrogates": STANDARD, "victims": victims, "metrics": [], "out": "run"}
    trainer().test(TransferEvaluation(image_folder(Path("data"), resnet, 8), targeted=True, **settings))
    capsys.readouterr()
    script("sides")["main"]("run")
    assert ["twin", "0.0", "100.0"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    table = script("sides")["sides"](pd.DataFrame({"R": [1, 1, 1, 1], "NR": [2, 2, 2, 2], "model": [1, 2, 2, 3]}))
    assert table.loc["model"].tolist() == [25, 50]

    script("targets")["main"]("run")
    assert "100.0" in capsys.readouterr().out
    assert read_image(Path("run/targets-1.png")).std() > 0.05


def test_backgrounds_hide_the_subject_and_cluster_by_colour(resnet, capsys, monkeypatch):
    analysis, images = script("backgrounds"), photos(8)
    marked = images.clone()
    marked[..., 8:24] = 0
    assert torch.equal(analysis["backgrounds"](marked), analysis["backgrounds"](images))
    assert analysis["clusters"](images, 4).view(2, 4).diff(dim=0).eq(0).all()  # two crops of each photograph

    data = image_folder(Path("data"), resnet, 8)
    monkeypatch.setattr(sys, "argv", ["", STANDARD, "--data", str(data), "--clusters", "2"])
    analysis["main"]()
    assert sum(int(line.split(" | ")[1]) for line in capsys.readouterr().out.splitlines()[1:3]) == 8


def test_natural_statistics_change_no_weight(resnet, monkeypatch):
    data = image_folder(Path("data"), resnet, 8)
    monkeypatch.setattr(sys, "argv", ["", STANDARD, "out", "--data", str(data)])
    runpy.run_path(str(ROOT / "recipes/laptop/natural_statistics.py"), run_name="__main__")
    result = load_classifier("out")
    assert all(map(torch.equal, result.parameters(), resnet.parameters()))
    convolution, norm, _ = result.network[0][0]
    assert torch.allclose(norm.running_mean, convolution(result.normalize(photos(8))).mean((0, 2, 3)), atol=0.01)
