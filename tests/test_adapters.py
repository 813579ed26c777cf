"""Against the real packages."""

import pytest
import torch
from helpers import Plain, photos, predictions, trainer
from test_attack_contract import mid_training, random_state, snapshot
from torch.utils.data import DataLoader, TensorDataset

from aca_lightning import ACACallback, InputError, create_attack

FGSM = {"torchattack/FGSM": {}, "torchattacks/FGSM": {}, "foolbox/FGSM": {"epsilons": 8 / 255}}
RANDOM = {
    "torchattack/BSR": {"steps": 2, "num_scale": 2},
    "torchattack/PGD": {"steps": 2},
    "torchattacks/PGD": {"steps": 2},
    "torchattacks/Square": {"n_queries": 5},
    "foolbox/LinfPGD": {"epsilons": 8 / 255, "steps": 2},
}


@pytest.mark.parametrize("name", FGSM)
def test_their_fgsm_is_ours(name, net, batch):
    theirs = create_attack(name, **FGSM[name])(net, *batch)
    assert (theirs == create_attack("fgsm")(net, *batch)).float().mean() > 0.999


@pytest.mark.parametrize(("name", "settings"), [*RANDOM.items(), ("torchattacks/CW", {"steps": 3})])
def test_their_side_effects_are_contained(name, settings, net, batch):
    before = snapshot(mid_training(net)), random_state()
    with torch.inference_mode():
        first = create_attack(name, **settings)(net, *batch)
    assert (snapshot(net), random_state()) == before
    torch.rand(1)
    assert torch.equal(first, create_attack(name, **settings)(net, *batch))
    if "PGD" in name:
        assert not torch.equal(first, create_attack(name, **settings, seed=1)(net, *batch))


@pytest.mark.parametrize("name", ["torchattack/PGD", "torchattacks/PGD", "foolbox/LinfPGD"])
def test_targets_and_the_callback(name, resnet):
    images = photos(4)
    labels, attack = (
        predictions(resnet, images),
        create_attack(name, **({"epsilons": 8 / 255} if "fool" in name else {})),
    )
    figures = trainer(callbacks=[ACACallback(attack, targets=lambda y: (y + 3) % 10)]).validate(
        Plain(resnet), DataLoader(TensorDataset(images, labels), 4), verbose=False
    )
    assert figures[0]["aca/asr"] >= 0.75


@pytest.mark.parametrize(
    ("name", "settings"),
    [("torchattack/DeepFool", {}), ("torchattacks/DeepFool", {}), ("foolbox/FGSM", {"epsilons": 0.1})],
)
def test_an_attack_without_a_targeted_mode_says_so(name, settings, net, batch):
    with pytest.raises(InputError, match="no targeted mode"):
        create_attack(name, **settings)(net, *batch, targets=(batch[1] + 1) % 5)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("torchattack/BRS", {}, "Did you mean 'BSR'"),
        ("torchattacks/PGD", {"step": 3}, "Did you mean 'steps'"),
        ("foolbox/LinfPGD", {}, "epsilons=8/255"),
    ],
)
def test_mistakes_are_explained(name, settings, message):
    with pytest.raises(InputError, match=message):
        create_attack(name, **settings)


def test_a_minimal_change_survives_rounding(resnet):
    images = photos(4)
    labels = predictions(resnet, images)
    result = create_attack("foolbox/L2DeepFoolAttack", epsilons=None, candidates=2)(resnet, images, labels)
    assert (predictions(resnet, result) != labels).all()


@pytest.mark.parametrize("name", ["torchattack/PGDL2", "torchattacks/PGDL2"])
def test_channels_last_models_and_images(name, resnet):
    images = photos(2).to(memory_format=torch.channels_last)
    assert not create_attack(name, steps=2)(resnet, images, predictions(resnet, images)).equal(images)
