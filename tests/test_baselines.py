"""The comparison attacks: that each is what its paper describes, and really attacks."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import STANDARD, VGG, image_folder, photos, predictions, trainer
from kornia.color import rgb_to_lab
from torch.nn import functional as F

from aca_lightning import ACATransform, FineTuning, InputError, TransferEvaluation, create_attack
from aca_lightning.attacks.ace import apply_curve
from aca_lightning.attacks.adef import deform
from aca_lightning.attacks.aids.clustering import kmeans
from aca_lightning.attacks.aids.colour import UNIT_LAB
from aca_lightning.attacks.aids.colouriser import Colouriser
from aca_lightning.attacks.aids.features import Features, cross_grams
from aca_lightning.attacks.aids.palettes import mean_and_covariance, read_palettes
from aca_lightning.attacks.colorfool import shift_ranges
from aca_lightning.attacks.feature_match import FeatureMatch
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.ncf import transport
from aca_lightning.attacks.optimisers import lbfgs
from aca_lightning.attacks.style import Style
from aca_lightning.cli import main
from aca_lightning.randomness import Draws


@pytest.fixture(scope="module")
def scene(resnet):
    images = photos(8)
    return images, predictions(resnet, images)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sae", {}),
        ("adef", {}),
        ("recoloradv", {"nodes": (8, 16, 16), "iterations": 60}),
        ("ace", {}),
        ("cadv-local", {"iterations": 60, "learning_rate": 1e-3}),
        ("colorfool-local", {}),
        ("ncf-local", {"restarts": 2}),
        ("tadv-local", {"features": VGG}),
    ],
)
def test_each_baseline_fools_a_real_classifier(name, settings, resnet, scene):
    images, labels = scene
    if name in ("ncf-local", "tadv-local"):
        settings["pool"] = list(zip(images, labels, strict=True))
    assert (predictions(resnet, create_attack(name, **settings)(resnet, images, labels)) != labels).sum() >= 5


def test_sae_returns_the_first_success_and_keeps_value(resnet, scene):
    images, labels = scene
    asked = []

    def watched(batch):
        asked.extend(zip(batch, predictions(resnet, batch), strict=True))
        return resnet(batch)

    result = create_attack("sae")(watched, images[:1], labels[:1])
    assert torch.equal(result[0], next(image for image, prediction in asked if prediction != labels[0]))
    assert torch.equal(result.amax(1), images[:1].amax(1))
    assert torch.equal(create_attack("sae")(resnet, images, (labels + 1) % 10), images)


def test_a_deformation_is_in_pixels_and_obeys_its_cap(resnet, scene):
    images, field = photos(1, (8, 12)), torch.zeros(1, 2, 8, 12)
    field[:, 0], field[:, 1] = 2, 1
    assert torch.allclose(deform(images, field)[..., :-1, :-2], images[..., 1:, 2:], atol=1e-5)
    result = create_attack("adef", max_shift=0.01, smoothing=0.5, candidates=2, overshoot=2.0)(resnet, *scene)
    assert 0 < (result - scene[0]).abs().max() <= 4 / 255


def test_the_tone_curve_is_the_papers_sum():
    images, rises = photos(2), torch.rand(2, 3, 8).softmax(2)
    pieces = (images[..., None] - torch.arange(8) / 8).clamp(0, 1 / 8)
    assert torch.allclose(apply_curve(images, rises), 8 * (rises[:, :, None, None] * pieces).sum(4), atol=1e-6)


@pytest.mark.parametrize("name", ["sae", "recoloradv", "ace", "ncf"])
def test_a_colour_map_treats_equal_pixels_alike(name, brief, resnet):
    images = photos(2, (32, 16)).repeat(1, 1, 1, 2)
    result = create_attack(name, **brief[name])(resnet, images, predictions(resnet, images))
    assert (result[..., :16] - result[..., 16:]).abs().max() <= 1.01 / 255
    assert not torch.equal(result, images)


@pytest.mark.parametrize("name", ["cadv-local", "colorfool"])
def test_lightness_is_kept(name, brief, resnet, scene):
    result = create_attack(name, **{**brief[name], **({"trials": 1000} if name == "colorfool" else {})})(resnet, *scene)
    change = (rgb_to_lab(result) - rgb_to_lab(scene[0])).abs()
    in_gamut = ((result > 0) & (result < 1)).all(1)
    assert change[:, 0][in_gamut].max() < 0.5 < change[:, 1:].mean()


def test_colorfool_keeps_skin_and_moves_sky_and_grass_only_toward_their_own_colours():
    colours = torch.tensor([[[[20.0, -5, -10, -30, -20]], [[15, -40, -20, 25, 50]]]])
    low, high = shift_ranges(colours, F.one_hot(torch.tensor([0, 1, 1, 3, 3]), 4).T.view(1, 4, 1, 5).float())
    assert low[0, [0, 1, 3, 4]].tolist() == [[0, 0], [-117, -87], [-97, -25], [-127, -127]]
    assert high[0, [0, 1, 3, 4]].tolist() == [[0, 0], [5, 20], [20, 77], [127, 127]]


def test_the_colour_map_carries_one_covariance_to_the_other():
    source, target = (m @ m.T for m in torch.randn(2, 3, 3).double())
    matrix = transport(source, target)
    assert torch.allclose(matrix.T @ source @ matrix, target, atol=1e-5)
    assert transport(torch.zeros(3, 3), target.float()).isfinite().all()


def test_the_published_library_gives_each_histograms_moments():
    histograms = np.zeros((150, 2, 4, 4, 4), np.float32)
    histograms[7, 1, 3, 0, 0] = histograms[7, 1, 0, 1, 2] = 0.5
    np.save("library.npy", histograms)
    lab = UNIT_LAB.of(torch.tensor([[0.75, 0, 0], [0, 0.25, 0.5]]).double()[..., None, None])[..., 0, 0]
    drawn = read_palettes("library.npy").draw(torch.full((1, 150), 1 / 150).double(), 3, Draws(photos(1)))
    mean, covariance = mean_and_covariance(drawn[0, 2])
    assert torch.allclose(mean, lab.mean(0))
    assert torch.allclose(covariance, lab.T.cov(correction=0))


def test_the_colouriser_has_the_published_layers():
    with torch.device("meta"):
        shapes = {name: tuple(value.shape) for name, value in Colouriser().state_dict().items()}
    assert shapes["model1.0.weight"] == (64, 4, 3, 3)
    assert shapes["model7.6.running_var"] == (512,)
    assert shapes["model8up.0.weight"] == (512, 256, 4, 4)
    assert shapes["model8.5.weight"] == (256,)
    assert shapes["model10.1.weight"] == (128, 128, 3, 3)
    assert shapes["model_class.0.weight"] == (529, 256, 1, 1)


def test_a_trained_colouriser_is_read(resnet, scene):
    data = image_folder(Path("data"), resnet, 4)
    assert main(["train-colouriser", f"--data={data}", "--width=2", "--out=own", "--trainer.max_epochs=2"]) == 0
    own, bundled = (create_attack("cadv-local", iterations=1, **s)(resnet, *scene) for s in ({"colouriser": "own"}, {}))
    assert (bundled - scene[0]).abs().mean() < 0.5 * (own - scene[0]).abs().mean()


def test_kmeans_finds_separate_clusters():
    centres = torch.tensor([[0.0, 0], [9, 0], [0, 5]])
    found = kmeans((centres.repeat(20, 1) + 0.1 * torch.randn(60, 2))[None], 3)[0]
    assert torch.cdist(centres, found).amin(1).max() < 0.1


def test_lbfgs_takes_pytorchs_steps_for_each_image():
    start, aims = torch.rand(2, 2, 1, 3, 4).double()

    def loss(point, aim):
        return ((point - aim) ** 2 * torch.arange(1, 5) + point**4).sum()

    found = lbfgs(start, lambda point: torch.func.grad(loss)(point, aims), 5)
    for i in range(2):
        point = start[i].clone().requires_grad_()
        optimizer = torch.optim.LBFGS([point], max_iter=5, max_eval=99)
        optimizer.step(lambda: (optimizer.zero_grad(), (value := loss(point, aims[i])).backward(), value)[2])  # noqa: B023
        assert torch.allclose(found[i], point)


def test_layers_are_vgg19s_and_grams_cross_them(vgg19):
    images = photos(2)
    maps = Features(vgg19)(images, (5, 1))
    for layer, index in {(1, 1): 1, (1, 2): 3, (2, 1): 6, (2, 2): 8, (3, 1): 11, (4, 1): 20, (5, 1): 29}.items():
        assert torch.allclose(maps[layer], vgg19[: index + 1](images), atol=1e-4)
    deep = F.interpolate(maps[2, 1], scale_factor=2, mode="bilinear")
    expected = torch.einsum("nahw,nbhw->nab", maps[1, 2], deep) / 32**2
    assert torch.allclose(cross_grams([maps[1, 2], maps[2, 1]])[0], expected, atol=1e-5)


def test_style_never_asks_the_victim_and_stops_at_the_content_cap(pool):
    def victim(images):
        raise AssertionError

    images, losses = photos(4), []
    for cap in (0.02, 0.3):
        attack = Style(features=VGG, pool=pool, content_cap=cap, selection="random", seed=3)
        result = attack(victim, images, [0, 1, 2, 3])
        before, after = (attack.extractor(x, (3, 1))[2, 2] for x in (images, result))
        losses.append((after - before).square().mean((1, 2, 3)) / before.square().mean((1, 2, 3)))
    assert losses[0].max() < 0.022 < losses[1].max() < 0.31


def test_style_sources_come_from_the_right_class_and_ranking_needs_both_models():
    levels = [(0.1, 0), (0.2, 0), (0.5, 1), (0.7, 1), (0.9, 1), (0.3, 2)]
    pool, images = [(0.1 * photos(1)[0] + level, label) for level, label in levels], photos(12)

    class Likes(torch.nn.Module):
        """Takes a style for class 1 the more, the nearer its brightness is to `level`."""

        def __init__(self, level):
            super().__init__()
            self.level = level

        def forward(self, styles):
            return F.pad(3 - 20 * (styles.mean((1, 2, 3))[:, None] - self.level).abs(), (1, 1))

    def chosen(targets=None, **settings):
        attack = Style(features=VGG, pool=pool, **settings)
        attack.style_alone = lambda sources: sources
        return set(attack.sources(attack.open_pool(), images, Goal(images, [0] * 12, targets, None), Draws(images)))

    assert chosen([1] * 12) == {2, 3, 4}
    assert chosen() <= {2, 3, 4, 5} < chosen(selection="random") | {2, 3, 4, 5}
    assert chosen([1] * 12, robust=Likes(0.55), non_robust=Likes(0.95), robust_weight=1.0) == {2}
    assert chosen([1] * 12, robust=Likes(0.55), non_robust=Likes(0.95), robust_weight=0.0) == {4}
    assert chosen([1] * 12, robust=Likes(0.65), non_robust=Likes(0.85), robust_weight=1.0) == {3}
    with pytest.raises(InputError, match="no image of class 4"):
        chosen([4] * 12)
    with pytest.raises(InputError, match="go together"):
        chosen(selection="ranked")


def test_feature_matching_makes_another_image_read_as_the_source(resnet, scene):
    images, labels = scene
    start = 1 - images[:1]
    result = FeatureMatch(pool=[(start[0], 0)], iterations=30, step_size=0.3)(resnet, images, labels)
    assert (predictions(resnet, result) == labels).sum() >= 7
    assert (result - start).abs().mean() < 0.3 * (result - images).abs().mean()


def test_runs_supply_the_pool_and_name_substitutes(resnet):
    data, attack = image_folder(Path("data"), resnet, 8), f"style=style(features='{VGG}', iterations=3)"
    with pytest.raises(InputError, match="Pass pool="):
        ACATransform(create_attack("style", features=VGG), resnet)(photos(1), torch.tensor([0]))
    from aca_lightning.data import DataSource

    for limit in (1, 3):
        module = TransferEvaluation(
            DataSource(str(data), limit=limit), attacks=attack, surrogates=STANDARD, metrics=[], out=str(limit)
        )
        trainer(precision="64-true").test(module)
    assert len({next(Path(run).glob("images/*/0.png")).read_bytes() for run in "13"}) == 1
    assert "style is a substitute" in Path("3/report.html").read_text()
    tuning = FineTuning(STANDARD, data, "out", attacks=[attack, "sae(trials=3)"], held_out=2, new_head=False)
    trainer(max_epochs=1).fit(tuning)
    assert len(tuning.attacker.attack.attacks[0].open_pool()) == 6


@pytest.mark.parametrize("name", ["sae", "recoloradv", "cadv-local", "colorfool-local", "ncf-local"])
def test_colour_attacks_refuse_grey_images(name, brief, net):
    with pytest.raises(InputError, match="three channels"):
        create_attack(name, **brief[name])(net, photos(1)[:, :1], [0])


def test_missing_weights_name_the_substitute_and_never_choose_it():
    with pytest.raises(InputError, match="missing"):
        create_attack("cadv", colouriser="missing.pth").prepare()
    Path("empty").mkdir()
    with pytest.raises(InputError, match="-local variant"):
        create_attack("colorfool", segmenter="./empty").prepare()


def test_adef_steps_off_a_tie(net, batch):
    images, labels = batch[0][:1], torch.tensor([0])

    def tied(pixels):
        change = (pixels - images)[..., :8, :8].sum((1, 2, 3))
        return torch.stack([torch.zeros_like(change), change], 1)

    assert tied(create_attack("adef")(tied, images, labels))[0, 1] > 0


def test_a_random_style_refuses_targets(net, batch):
    attack = create_attack("style", features=VGG, pool=list(zip(*batch, strict=True)), selection="random")
    with pytest.raises(InputError, match="cannot aim"):
        attack(net, *batch, targets=(batch[1] + 1) % 5)


def test_a_style_is_white_box_on_its_features_and_not_on_the_surrogate(resnet):
    data = [(image, i % 2) for i, image in enumerate(photos(2))]
    options = {"victims": {"surrogate": resnet, "features": VGG}, "metrics": [], "allow_chance": True}
    attack = create_attack("style", features=VGG, iterations=1)
    for source, out in (({"attacks": attack, "surrogates": resnet}, "made"), ({"saved": "made"}, "rescored")):
        trainer().test(module := TransferEvaluation(data, **source, **options, out=out))
        records = module.run.records()
        assert set(records.victim[records.white_box]) == {"features"}
