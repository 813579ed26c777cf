import json
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, STANDARD, VGG, image_folder, photos, predictions, python

from aca_lightning import create_attack, create_defense, load_classifier
from aca_lightning.cli import main
from aca_lightning.data import DataSource
from aca_lightning.data.images import write_png
from aca_lightning.manifolds import load_manifold
from aca_lightning.names import parse_spec
from aca_lightning.runs.folder import RunFolder


@pytest.fixture
def data(tmp_path, resnet):
    return str(image_folder(tmp_path / "data", resnet, 4))


def aca(*arguments):
    return main([str(argument) for argument in arguments])


def test_the_first_command_on_the_bundled_photographs(capsys):
    assert aca("evaluate", "--limit", 1) == 0
    (run,) = Path("runs").iterdir()
    results = json.loads((run / "results.json").read_text())
    assert results["results"][0]["asr"]["value"] == 1
    assert results["fidelity"][0]["below_floor"]["value"] == 0
    assert 0 < results["fidelity"][0]["scores"]["dinov2"] < 1
    assert "google/vit-base-patch16-224" in capsys.readouterr().out


def test_a_runs_config_repeats_it_and_report_compares_runs(data, capsys):
    options = "--surrogate", STANDARD, "--victims", VGG, "--attacks", "weak=pgd(radius=1/255)", "--defenses", "jpeg"
    assert aca("evaluate", "--data", data, *options, "--metrics", "--limit", 3, "--seed", 5, "--out", "one") == 0
    records = RunFolder("one").records()
    assert (set(records.attack), set(records.victim), set(records.defense)) == ({"weak"}, {VGG}, {"none", "jpeg"})
    assert aca("evaluate", "--config", "one/config.yaml", "--out", "two") == 0
    assert RunFolder("two").records().equals(records)
    assert aca("evaluate", "--config", "one/config.yaml", "--limit", 2, "--out", "three") == 0
    capsys.readouterr()
    assert aca("report", "one", "three") == 0
    for text in (capsys.readouterr().out, Path("comparison.html").read_text()):
        assert all(part in text for part in ("one (n = 3)", "three (n = 2)", "different images"))
    Path("paper.tex").write_text("mine")
    assert aca("report", "one", "--out", "paper.html") == 2
    assert Path("paper.tex").read_text() == "mine"


def test_generate_then_score_on_a_new_victim(data):
    assert aca("generate", "--data", data, "--surrogate", STANDARD, "--attacks", "mifgsm", "--out", "made") == 0
    made, sources = DataSource("made").open(), DataSource(data).open()
    images, labels = torch.stack([made[i][0] for i in range(4)]), [entry.label for entry in sources.entries]
    assert [entry.label for entry in made.entries] == labels
    assert torch.equal(images, create_attack("mifgsm")(load_classifier(STANDARD), photos(4), labels))
    assert aca("evaluate", "--saved", "made", "--victims", VGG, "--metrics", "--out", "scored") == 0
    assert RunFolder("scored").records().prediction.tolist() == predictions(load_classifier(VGG), images).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--attacks", "acca"], "Did you mean 'aca'"),
        (["--attacks", "pgd(radius=__import__('os'))"], "Cannot read the settings"),
        (["--defenses", "jpg"], "Did you mean 'jpeg'"),
        (["--defenses", "hgd-local"], "weights"),
        (["--metrics", "lpisp"], "Did you mean 'lpips'"),
        (["--data", "./missing"], "neither a folder nor a Hub id"),
        (["--labels", "missing.csv"], "does not exist"),
        (["--surrogate", "rn-50(sizes=32)"], "Did you mean 'size'"),
        (["--trainer.accelerator", "tpu"], "--trainer options"),
        (["--saved", "missing"], "does not exist"),
    ],
)
def test_mistakes_fail_before_any_model_is_loaded(options, message, capsys, monkeypatch):
    monkeypatch.setattr(
        "aca_lightning.modules.lineup.load_classifier", lambda name, size=None: pytest.fail("a model was loaded")
    )
    assert aca("evaluate", *options) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("aca", ("aca", "aca", {})),
        ("pgd(radius=1/4, norm='l2')", ("pgd(radius=1/4, norm='l2')", "pgd", {"radius": 0.25, "norm": "l2"})),
        ("mine=a.py:Net@epoch=3.ckpt(std=[1e-3])", ("mine", "a.py:Net@epoch=3.ckpt", {"std": [0.001]})),
        ("a.py:Net@epoch=3-step=9.ckpt", ("a.py:Net@epoch=3-step=9.ckpt",) * 2 + ({},)),
        ("models (old)/net(size=8)", ("models (old)/net(size=8)", "models (old)/net", {"size": 8})),
    ],
)
def test_specs(text, spec):
    assert parse_spec(text) == spec


def test_finetune_learns_and_never_overwrites(tmp_path, capsys):
    for i, image in enumerate(photos(16)):
        write_png(tmp_path / "two" / ("bright", "dark")[i % 2] / f"{i}.png", 0.4 * image + 0.6 * (1 - i % 2))
    command = "finetune", "--model", "cifar/vgg", "--data", "two", "--out", "net", "--objective", "standard"
    command += "--learning-rate", 0.02
    assert aca(*command, "--batch-size", 16, "--trainer.max_epochs", 40) == 0
    model, images = load_classifier("net"), DataSource("two").open()
    assert model.class_names == ["bright", "dark"]
    assert predictions(model, torch.stack([images[i][0] for i in range(16)])).tolist() == [0, 1] * 8
    assert aca(*command) == 2
    assert "already exists" in capsys.readouterr().err


def test_train_hgd_makes_a_denoiser_that_the_defence_reads(data):
    assert (
        aca("train-hgd", "--model", STANDARD, "--data", data, "--width", 4, "--out", "hgd", "--trainer.max_epochs", 3)
        == 0
    )
    change = create_defense("hgd-local", weights="hgd").purify(photos(), None) - photos()
    assert 0 < change.abs().max() < 0.1


def test_distill_makes_a_manifold(data, pixel_folder):
    options = "--teacher", pixel_folder, "--data", data, "--size", 16, "--width", 8, "--trainer.max_epochs", 3
    assert aca("distill", *options, "--out", "small") == 0
    assert load_manifold("small").noise(torch.zeros(1, 3, 16, 16), 100).shape == (1, 3, 16, 16)


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*/*.yaml")), ids=lambda path: "/".join(path.parts[-2:]))
def test_recipes_parse(recipe, capsys):
    command = recipe.read_text().split()[2].rstrip(":")  # The first line names it: "# aca evaluate: ..."
    with pytest.raises(SystemExit, match="0"):
        aca(command, "--config", recipe, "--print_config")
    config = yaml.safe_load(capsys.readouterr().out)
    for key, create in (("attacks", create_attack), ("defenses", create_defense)):
        for spec in map(parse_spec, config.get(key) or ()):
            if spec.name.startswith("benchmarks/"):  # It needs an extra that the tests do without.
                assert (ROOT / spec.name.partition(":")[0]).is_file()
            else:
                assert create(spec.name, **spec.settings)


def test_importing_the_package_and_asking_for_help_load_no_diffusers_or_transformers():
    code = """
import sys
from aca_lightning import ACA, ACATransform, create_attack, list_attacks, load_classifier
from aca_lightning.cli import main
main(["--help"])
print("loaded:", [name for name in ("diffusers", "transformers") if name in sys.modules])
"""
    assert python("-c", code).endswith("loaded: []\n")
