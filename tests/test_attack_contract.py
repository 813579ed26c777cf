"""What every attack promises."""

import copy
import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from helpers import photos, predictions, quick, small_net
from torch import nn
from torch.utils.checkpoint import checkpoint

from aca_lightning import InputError, create_attack, list_attacks
from aca_lightning.attacks import as_attack
from aca_lightning.attacks.ace import ACE
from aca_lightning.attacks.style import Style
from aca_lightning.data.images import read_image, write_png
from aca_lightning.manifolds import load_manifold


@pytest.fixture(params=[*list_attacks(), "aca on sd", "aca-paper on sd", "mix"])
def attack(request, pixel_folder, sd_folder, brief):
    name, _, latent = request.param.partition(" on ")
    manifold = {
        "manifold": sd_folder if latent else pixel_folder,
        "iterations": 2,
        "prompt": "a photo" if latent else None,
    }
    settings = {
        "aca": manifold,
        "aca-fast": {"iterations": 2},
        "aca-paper": {**manifold, "steps": 3, "null_text_iterations": 2},
        **brief,
    }
    if "pool" in settings.get(name, {}) and "resnet" not in request.fixturenames:  # `net` has five classes.
        settings[name] = {**settings[name], "pool": [pair for pair in settings[name]["pool"] if pair[1] < 5]}
    return as_attack(["fgsm", quick()]) if name == "mix" else create_attack(name, **settings.get(name, {}))


def random_state():
    return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()


def snapshot(model):
    return (
        {name: value.tolist() for name, value in model.state_dict().items()},
        [(p.requires_grad, None if p.grad is None else p.grad.tolist()) for p in model.parameters()],
        [module.training for module in model.modules()],
    )


def mid_training(net):
    """In training mode, with gradients, frozen BatchNorm and a frozen weight."""
    net.train()
    net(photos()).sum().backward()
    net[1].eval()
    net[0].bias.requires_grad_(False)
    return net


@pytest.mark.parametrize("size", [(16, 16), (23, 41), (90, 70)])
def test_the_result_is_like_its_source_and_survives_a_png(attack, net, size, tmp_path):
    images = photos(2, size)
    result = attack(net, images, predictions(net, images))
    assert (result.shape, result.dtype, result.requires_grad) == (images.shape, images.dtype, False)
    assert (result != images).flatten(1).any(1).all() or isinstance(attack, ACE)  # It may give up, and say so.
    assert 0 <= result.min() <= result.max() <= 1
    write_png(tmp_path / "result.png", result[0])
    assert torch.equal(read_image(tmp_path / "result.png"), result[0])


def test_an_image_gets_the_same_result_in_any_batch(attack, net):
    net, images = net.double(), photos(3, 16).double()
    labels = predictions(net, images)
    together = attack(net, images, labels)
    assert torch.equal(together, torch.cat([attack(net, images[i : i + 1], labels[i : i + 1]) for i in range(3)]))
    assert torch.equal(together.flip(0), attack(net, images.flip(0), labels.flip(0)))


def test_nothing_of_the_callers_changes(attack, net, batch):
    net, (images, labels) = mid_training(net), batch
    before = snapshot(net), images.tolist(), labels.tolist(), random_state()
    attack(net, images.requires_grad_(), labels)
    assert (snapshot(net), images.tolist(), labels.tolist(), random_state()) == before
    assert images.grad is None


def test_nothing_changes_when_the_model_raises(attack, net, batch):
    def fail(module, inputs, output):
        inputs[0].detach().zero_(), torch.rand(1), random.random(), np.random.rand()
        raise OSError("broken")

    net, (images, labels) = mid_training(net), batch
    net.register_forward_hook(fail)
    before = snapshot(net), images.tolist(), random_state()
    with nullcontext() if isinstance(attack, Style) else pytest.raises(OSError, match="broken"):  # It never asks.
        attack(net, images, labels)
    assert (snapshot(net), images.tolist(), random_state()) == before


def test_it_works_in_inference_mode(attack, net, batch):
    with torch.inference_mode():
        inside = attack(net, batch[0].clone(), batch[1].clone())
    assert torch.equal(inside, attack(net, *batch))


def test_targets_steer_the_attack(attack, resnet):
    images = photos(6, 16)
    with torch.no_grad():
        likeliest = resnet(images).topk(3).indices
    first, second = (attack(resnet, images, likeliest[:, 0], targets=likeliest[:, rank]) for rank in (1, 2))
    assert not torch.equal(first, second)


def test_the_seed_changes_a_random_attack_and_only_that(attack, net, batch):
    random_kinds = "ACA", "CAdv", "ColorFool", "Mix", "NCF", "PGD", "SAE", "Style"
    is_random = type(attack).__name__.removeprefix("Local") in random_kinds and getattr(attack, "noise", 1) is not None
    first = attack(net, *batch)
    attack.seed = 1
    assert torch.equal(first, attack(net, *batch)) != is_random


@pytest.mark.parametrize("name", ["aca-fast", "pgd", "mifgsm"])
def test_untargeted_and_targeted_attacks_reach_their_goal(name, resnet):
    images = photos(8)
    labels = predictions(resnet, images)
    targets = (labels + 3) % 10
    assert (predictions(resnet, create_attack(name)(resnet, images, labels)) != labels).all()
    assert (predictions(resnet, create_attack(name)(resnet, images, labels, targets=targets)) == targets).sum() >= 6


@pytest.mark.parametrize("name", ["pgd", "aca"])
def test_a_batch_that_does_not_fit_is_split_with_the_same_result(name, net, sd_folder):
    settings = {"manifold": sd_folder, "iterations": 1, "views": 3, "prompt": list("abcde")} if name == "aca" else {}
    attack, net, images = create_attack(name, **settings), net.double(), photos(5, 16).double()
    weights = torch.randn(5, 5)
    arguments = {"images": images, "labels": [0] * 5, "objective": lambda logits: (logits * weights).sum(1)}

    def small_device(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return net(batch)

    assert torch.equal(attack(small_device, **arguments), attack(net, **arguments))


def test_draws_follow_the_seed_and_the_epoch(net, batch):
    first = quick()(net, *batch)
    assert torch.equal(first, quick()(net, *batch))
    assert not torch.equal(first, quick(seed=1)(net, *batch))
    assert not torch.equal(first, quick()(net, *batch, epoch=1))


def test_a_function_hides_no_module_from_the_guards(net, batch):
    before = snapshot(mid_training(net))
    result = quick()(lambda images: net(images), *batch)
    assert snapshot(net) == before
    assert torch.equal(result, quick()(net, *batch))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_images_come_back_in_kind(net, batch, dtype):
    assert quick()(net.to(dtype), batch[0].to(dtype), batch[1]).dtype == dtype


def test_grey_tiny_and_empty_batches():
    net = nn.Sequential(nn.Conv2d(1, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for shape in ((2, 1, 28, 28), (1, 1, 1, 1), (1, 1, 3, 200), (0, 1, 8, 8)):
        assert quick()(net, torch.rand(shape), [0] * shape[0]).shape == shape


def test_an_objective_replaces_the_loss(net, batch):
    result = create_attack("pgd")(net, *batch, objective=lambda logits: logits[:, 2])
    assert (net(result)[:, 2] > net(batch[0])[:, 2]).all()


@pytest.mark.parametrize(("norm", "radius"), [("linf", 8 / 255), ("linf", 0.01), ("l2", 0.5), ("l2", 0.1)])
def test_pgd_stays_in_its_ball_after_rounding(net, batch, norm, radius):
    change = create_attack("pgd", norm=norm, radius=radius)(net, *batch) - batch[0]
    lengths = change.flatten(1).norm(float("inf") if norm == "linf" else 2, dim=1)
    assert ((lengths > (0.7 if norm == "linf" else 0.95) * radius) & (lengths <= radius + 1e-6)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x * 255, y, None), "Divide 0-255 images"),
        (lambda x, y: (x - 0.5, y, None), "mean= and std="),
        (lambda x, y: (x * torch.nan, y, None), "NaN"),
        (lambda x, y: ((x * 255).byte(), y, None), "floating point"),
        (lambda x, y: (x.permute(0, 2, 3, 1), y, None), r"shape \(N, 3 or 1, H, W\)"),
        (lambda x, y: (x, y + 5, None), "model has 5 classes"),
        (lambda x, y: (x, y - 9, None), "model has 5 classes"),
        (lambda x, y: (x, y[:2], None), "one per image"),
        (lambda x, y: (x, torch.rand(4, 5), None), "soft labels"),
        (lambda x, y: (x, y, y), "target equals the label"),
        (lambda x, y: (x, y, y + 7), "targets range"),
    ],
)
def test_bad_input_is_explained(net, batch, change, message):
    images, labels, targets = change(*batch)
    with pytest.raises(InputError, match=message):
        quick()(net, images, labels, targets=targets)


def test_rounding_error_is_accepted(net, batch):
    images = batch[0].clone()
    images[0, 0, 0, :2] = torch.tensor([-1e-6, 1 + 1e-6])
    result = quick()(net, images, batch[1])
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize(
    "blocked",
    [
        lambda net, x: net(x).detach(),
        lambda net, x: net(x.detach()),
        lambda net, x: net(torch.from_numpy(x.numpy())),
        lambda net, x: net(x.mul(255).round().div(255)),
        lambda net, x: net(x) * torch.nan,
        lambda net, x: checkpoint(net, x, use_reentrant=True),
    ],
)
def test_a_model_without_a_gradient_is_not_called_robust(net, batch, blocked):
    with pytest.raises(InputError, match="gives no gradient"):
        quick()(lambda x: blocked(net, x), *batch)


def test_nan_pixels_from_an_attack_are_never_returned(net, batch):
    with pytest.warns(UserWarning, match="NaN"):
        assert torch.equal(as_attack(lambda model, images, labels: images * torch.nan)(net, *batch), batch[0])


def test_a_model_made_in_inference_mode_can_be_attacked(batch):
    with torch.inference_mode():
        frozen = copy.deepcopy(small_net())
    assert torch.equal(quick()(frozen, *batch), quick()(small_net(), *batch))


def test_unknown_names_and_settings_are_explained():
    with pytest.raises(InputError, match="Did you mean 'pgd'"):
        create_attack("pdg")
    with pytest.raises(InputError, match="Did you mean 'iterations'"):
        create_attack("aca-paper", iteration=3)
    with pytest.raises(InputError, match="gradient must be one of"):
        create_attack("aca", gradient="exakt")


@pytest.mark.parametrize("where", ["forward", "backward"])
def test_nan_from_the_manifold_stops_the_attack(net, batch, where):
    def spoil(_, inputs, output):
        factor = torch.tensor([torch.nan, 1, 1, 1]).view(4, 1, 1, 1)
        if where == "forward":
            return output * factor
        if output.requires_grad:
            output.register_hook(lambda gradient: gradient * factor)

    manifold = load_manifold("distilled")
    manifold.network.register_forward_hook(spoil)
    with pytest.raises(InputError, match="diffusion model gave NaN"):
        quick(manifold=manifold)(net, *batch)


def test_a_confident_model_is_attacked_in_float16_too(net, batch):
    net[-1].bias.data[0] += 25
    expected = create_attack("fgsm")(net, batch[0], [0] * 4)
    with torch.autocast("cpu", torch.float16):
        assert (create_attack("fgsm")(net, batch[0], [0] * 4) == expected).float().mean() > 0.95


def test_a_textbook_function_cannot_touch_the_models_training_state(net, batch):
    def textbook(model, images, labels):
        model.train().zero_grad()
        images = images.to(next(model.parameters()).device).requires_grad_()
        nn.functional.cross_entropy(model(images), labels).backward()
        return images + 8 / 255 * images.grad.sign()

    before = snapshot(mid_training(net))
    assert torch.equal(as_attack(textbook)(net, *batch), create_attack("fgsm")(net, *batch))
    assert snapshot(net) == before
