import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import lightning as L
import pytest
import torch
from helpers import STANDARD, Plain, image_folder, photos, predictions, python, quick, small_net, trainer
from safetensors.torch import load_file
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from aca_lightning import ACACallback, FineTuning, InputError, create_attack, load_classifier
from aca_lightning.cli import main
from aca_lightning.data.images import write_png
from aca_lightning.modules.objectives import divergence, interpolated, trades, trades_attack
from aca_lightning.modules.replay import Replay
from aca_lightning.modules.training import Training
from aca_lightning.randomness import Draws


def pairs(count=24, size=16):
    return [(image, i % 5) for i, image in enumerate(photos(count, size))]


def steady_net():
    """Without dropout, whose draws a resumed run does not repeat."""
    net = small_net()
    net[3] = torch.nn.Identity()
    return net


def tuning(out="out", model=None, data=None, **settings):
    settings = {"attacks": "fgsm", "batch_size": 4, "held_out": 4, **settings}
    return FineTuning(model or steady_net(), data or pairs(), out, **settings)


def fit(module, **options):
    trainer(**{"max_epochs": 2, "num_sanity_val_steps": 0, **options}).fit(module, ckpt_path=module.progress)
    return module


def weights(folder):
    return {name: value.tolist() for name, value in load_file(Path(folder, "model.safetensors")).items()}


def two_classes(folder="two", sizes=(32,)):
    for i in range(16):
        image = photos(16, sizes[i % len(sizes)])[i]
        write_png(Path(folder, ("bright", "dark")[i % 2], f"{i}.png"), 0.4 * image + 0.6 * (1 - i % 2))
    return folder


def test_adversarial_training_learns_the_robust_feature_where_standard_training_does_not():
    """One pixel tells the class clearly, and all others tell it by less than the attack's radius."""
    labels = torch.arange(256) % 2
    images = (0.5 + (labels[:, None] - 0.5) * 6 / 255 + 0.002 * torch.randn(256, 768)).view(256, 3, 16, 16)
    images[:, 0, 0, 0] = 0.45 + 0.1 * labels
    robust = {}
    for objective in ("standard", "adversarial"):
        net = torch.nn.Sequential(torch.nn.Flatten(), Centre(), torch.nn.Linear(768, 2))
        settings = {"attacks": None if objective == "standard" else "fgsm", "augment": False, "batch_size": 32}
        data = list(zip(images, labels, strict=True))
        fit(
            tuning(
                objective, net, data, objective=objective, held_out=0, optimizer="adamw", learning_rate=0.02, **settings
            ),
            max_epochs=25,
        )
        robust[objective] = (predictions(net, create_attack("pgd")(net, images, labels)) == labels).float().mean()
    assert robust["standard"] < 0.1
    assert robust["adversarial"] > 0.9


class Centre(torch.nn.Module):
    def forward(self, pixels):
        return 10 * (pixels - 0.5)


def test_the_callback_alone_gives_a_users_module_the_same_training():
    attack, data = quick(views=1), pairs(8)
    ours = fit(
        tuning(data=data, attacks=attack, batch_size=8, held_out=0, augment=False).double(),
        max_epochs=3,
        precision="64-true",
    )

    class Own(Plain):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.01, momentum=0.9, weight_decay=5e-4, nesterov=True)
            return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: [1, 1, 0.5, 0][step])]

    own = Own(steady_net().train())
    trainer(max_epochs=3, precision="64-true", callbacks=[ACACallback(attack)]).fit(own, DataLoader(data, 8))
    for mine, theirs in zip(ours.network.parameters(), own.parameters(), strict=True):
        assert torch.allclose(mine, theirs, atol=1e-9)
    assert not torch.allclose(mine.float(), steady_net()[-1].bias)


def test_the_losses_match_their_formulas(net):
    clean, attacked, labels = photos(4), photos(4).flip(3), torch.tensor([0, 1, 2, 3])
    p, q = net(clean).softmax(1), net(attacked).softmax(1)
    expected = F.cross_entropy(net(clean), labels) + 6 * (p * (p / q).log()).sum(1).mean()
    assert trades(net, F.cross_entropy, clean, attacked, labels, 6).item() == pytest.approx(expected.item(), abs=1e-5)

    luck, total = Draws(clean, 0).uniform(2, 2), 0
    for i, images in enumerate((clean, attacked)):
        weight, others = luck[0, i, 0], luck[:, i, 1].argsort()
        soft = weight * F.one_hot(labels, 5) + (1 - weight) * F.one_hot(labels[others], 5)
        total += F.cross_entropy(net(weight * images + (1 - weight) * images[others]), soft).item() / 2
    assert interpolated(net, F.cross_entropy, clean, attacked, labels, Draws(clean, 0)).item() == pytest.approx(total)


@pytest.mark.parametrize("attack", [quick(views=1), create_attack("mifgsm"), create_attack("pgd")])
def test_the_trades_attack_moves_predictions_even_from_the_source(attack, resnet):
    images = photos(4)
    clean = resnet(images).detach()
    result = attack(resnet, images, [0] * 4, objective=lambda logits: trades_attack(clean, logits))
    assert divergence(clean, resnet(result)).mean() > 2


def test_the_share_warms_up_and_a_mix_uses_every_attack():
    def painter(level):
        return lambda model, images, labels: torch.full_like(images, level)

    module, callback = Plain(), ACACallback([painter(0.0), painter(1.0)], share=0.5, warmup_steps=3)
    loader = DataLoader(TensorDataset(photos(16, 16), torch.zeros(16).long()), 16)
    trainer(max_epochs=5, callbacks=[callback]).fit(module, loader)
    means = torch.stack([batch[0].mean((1, 2, 3)) for batch in module.seen])
    assert ((means == 0) | (means == 1)).sum(1).tolist() == [2, 4, 6, 8, 8]
    assert min((means == 0).sum(), (means == 1).sum()) >= 7


def test_replay_is_bounded_and_keeps_each_example_with_its_source_and_label():
    replay, images = Replay(5), photos(8)
    for rows in torch.arange(8).split(2):
        replay.add(images[rows], images[rows].flip(3), rows)
    clean, attacked, labels = replay.extend((images[:1], images[:1].flip(3), torch.tensor([0])), 9, 0)
    assert sorted(labels.tolist()) == [0, 3, 4, 5, 6, 7]
    assert torch.equal(clean, images[labels])
    assert torch.equal(attacked, clean.flip(3))


def test_replayed_examples_reach_the_step():
    module, sizes = tuning(share=0.25, replay_size=3, held_out=0), []
    module.network.register_forward_hook(lambda net, inputs, _: sizes.append(len(inputs[0])) if net.training else None)
    fit(module, max_epochs=1)
    assert sizes == [4, 5, 6, 6, 6, 6]


def test_the_checkpoint_is_the_average_that_was_most_robust_on_images_it_never_trained_on():
    module, states, trained = tuning(average_decay=0.9, augment=False, learning_rate=0.3), [], set()

    class Watch(L.Callback):
        def on_train_batch_start(self, *_):
            trained.update(image.sum().item() for image in module.attacker.clean_batch[0])

        def on_validation_start(self, *_):
            states.append({name: value.clone() for name, value in module.average.module.network.state_dict().items()})
            assert not torch.equal(states[-1]["0.weight"], module.network.network[0].weight)

        def on_validation_end(self, *_):  # The second of four is the best.
            module.judge.results["aca/robust_acc"] = [0.2, 0.9, 0.5, 0.1][len(states) - 1]

    fit(module, max_epochs=4, callbacks=[Watch()])
    assert weights("out")["0.weight"] == states[1]["0.weight"].half().tolist()
    assert json.loads(Path("out/config.json").read_text())["training"]["chosen"]["step"] == 10
    assert len(trained) == 20
    assert not trained & {module.held_out[i][0].sum().item() for i in range(4)}


@pytest.mark.parametrize("options", [{"max_steps": 7}, {"max_steps": 3, "accumulate_grad_batches": 2}])
def test_the_last_step_is_validated(options):
    module = fit(tuning(), **options, max_epochs=None)
    assert module.history[-1]["step"] == options["max_steps"]


@pytest.mark.parametrize(("stop", "accumulate"), [(3, 1), (5, 1), (8, 1), (7, 2), (10, 1), (14, 1)])
def test_an_interrupted_run_resumes_to_the_same_weights(stop, accumulate, monkeypatch):
    monkeypatch.setattr(Training, "save_every", 2)
    settings = {"objective": "iat", "attacks": "pgd(iterations=1)", "share": 0.5, "replay_size": 3}
    settings |= {"average_decay": 0.9, "warmup_steps": 2}
    options, steps = {"max_epochs": 3, "accumulate_grad_batches": accumulate}, []

    class Stop(L.Callback):
        def on_train_batch_start(self, *_):
            steps.append(1)
            if len(steps) == stop + 1:
                raise OSError("stopped")

    whole = fit(tuning("whole", **settings), **options)
    with pytest.raises(OSError, match="stopped"):
        fit(tuning(**settings), **options, callbacks=[Stop()])
    with pytest.raises(InputError, match="unfinished run with other settings: trades_beta"):
        fit(tuning(**settings, trades_beta=1), **options)
    with pytest.raises(InputError, match="other settings: images"):
        fit(tuning(**settings, data=[(1 - image, label) for image, label in pairs()]), **options)
    with pytest.raises(InputError, match="ckpt_path"):
        trainer(**options).fit(tuning(**settings))
    resumed = fit(tuning(**settings), **options, callbacks=[Stop()])
    assert len(steps) <= 15 + 1 + 2 * accumulate
    assert resumed.history == whole.history
    assert torch.equal(resumed.network.network[0].weight, whole.network.network[0].weight)
    assert weights("out") == weights("whole")
    assert resumed.progress is None


def test_a_killed_command_resumes_and_its_progress_holds_no_diffusion_model(resnet, capsys):
    data = image_folder(Path("data"), resnet, 8)
    command = ["finetune", "--model", STANDARD, "--data", str(data), "--batch-size=4", "--trainer.max_epochs=12"]
    command += ["--new-head=false", "--trainer.accelerator=cpu", "--trainer.precision=bf16-mixed", "--out", "out"]
    process = subprocess.Popen([sys.executable, "-m", "aca_lightning", *command])
    while not Path("out/progress.ckpt").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    progress = torch.load("out/progress.ckpt", weights_only=True)
    assert list(progress["state_dict"]) == [f"network.{key}" for key in resnet.state_dict()]
    shutil.copytree("out", "cut")
    Path("cut/progress.ckpt").write_bytes(Path("out/progress.ckpt").read_bytes()[:1000])
    assert main([*command[:-1], "cut"]) == 2
    assert "delete it to start again" in capsys.readouterr().err
    assert main(command) == 0
    assert json.loads(Path("out/config.json").read_text())["training"]["steps"] == 24
    assert load_classifier("out").class_names == resnet.class_names


def test_two_processes_train_to_the_weights_of_one():
    data = two_classes()
    Path("net.py").write_text(
        "from torch import nn\ndef net(): return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 2))"
    )
    torch.save({"2.weight": torch.randn(2, 12), "2.bias": torch.zeros(2)}, "start.pt")
    command = ["finetune", "--model=net.py:net@start.pt", "--data", data, "--objective=trades", "--held-out=4"]
    command += ["--trainer.accelerator=cpu", "--trainer.max_epochs=2", "--trainer.precision=64-true", "--attacks=pgd"]
    command += ["--average-decay=0.5", "--learning-rate=0.5"]
    assert main([*command, "--batch-size=4", "--out=one"]) == 0
    python("-m", "aca_lightning", *command, "--batch-size=2", "--out=both", "--trainer.devices=2", timeout=400)
    assert weights("one") == weights("both")
    assert weights("one")["2.bias"] != [0, 0]
    with pytest.raises(InputError, match=r"model\.py:Net@both"):
        load_classifier("both")
    assert load_classifier("net.py:net@both").network[2].bias.tolist() == weights("both")["2.bias"]


def small_transformer():
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    ViTForImageClassification(ViTConfig(image_size=32, patch_size=8, num_labels=7, **sizes)).save_pretrained("vit")
    ViTImageProcessor(size=32).save_pretrained("vit")
    return "vit"


def saved(library, name):
    import timm
    import torchvision

    network = timm.create_model(name) if library == "timm" else torchvision.models.get_model(name)
    torch.save(network.state_dict(), "start.pt")
    return f"{library}/{name}@start.pt"


@pytest.mark.parametrize(
    "model",
    [
        lambda: STANDARD,
        lambda: "timm/resnet18.a1_in1k(size=32)",
        lambda: saved("timm", "test_vit"),
        lambda: saved("torchvision", "squeezenet1_1") + "(size=48)",
        small_transformer,
    ],
)
def test_any_classifier_gets_a_head_for_new_classes_and_loads_again(model):
    data = two_classes(sizes=(32, 40, (50, 30)))
    module = fit(tuning(model=model(), data=data, held_out=0), max_steps=1)
    for source in ("vit", "start.pt"):
        shutil.rmtree(source) if Path(source).is_dir() else Path(source).unlink(missing_ok=True)
    loaded = load_classifier("out")
    assert loaded.class_names == ["bright", "dark"]
    assert loaded(photos()).shape == (4, 2)
    assert torch.allclose(loaded(photos()), module.eval().network(photos()), atol=0.03)


def test_a_users_architecture_with_a_new_head_loads_by_naming_it():
    module = fit(tuning(model="helpers:small_net", data=two_classes()), max_steps=1)
    assert torch.allclose(load_classifier("helpers:small_net@out")(photos()), module.eval()(photos()), atol=0.01)


def test_known_classes_keep_their_head_and_a_wrong_base_stops_the_run(resnet):
    images = photos(24)
    for i, label in enumerate(predictions(resnet, images).tolist()):
        write_png(Path("named", resnet.class_names[label], f"{i}.png"), images[i])
    assert torch.equal(tuning(model=STANDARD, data="named").eval()(images), resnet(images))

    class Oracle(torch.nn.Linear):
        def forward(self, images):
            return F.one_hot((images[:, 0, 0, 0] * 255).round().long(), 20).float()

    shifted = [(torch.full((3, 8, 8), i / 255), i + 1) for i in range(12)]
    with pytest.raises(InputError, match="--label-base 1"):
        tuning(model=Oracle(1, 20), data=shifted)


def test_one_misspelt_class_does_not_cost_the_head(resnet):
    for name in [*resnet.class_names[:9], "trucks"]:
        write_png(Path("slip", name, "a.png"), photos(1)[0])
    with pytest.raises(InputError, match="'trucks' is not one of"):
        tuning(model=STANDARD, data="slip")
    assert tuning(model=STANDARD, data="slip", new_head=True).class_names[-1] == "trucks"


@pytest.mark.parametrize("count", [10, 12])
def test_numbered_folders_keep_their_numbers_and_lose_the_old_names(count):
    for number in range(count):
        write_png(Path("digits", str(number), "a.png"), photos(1)[0])
    module = tuning(model=STANDARD, data="digits", held_out=None, batch_size=None)
    assert module.class_names == [str(number) for number in range(count)]
    assert [entry.label for entry in module.images.entries] == list(range(count))
    assert (len(module.held_out), module.batch_size) == (0, 16)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "standard"}, "attacks nothing"),
        ({"objective": "trade"}, "objective must be"),
        ({"held_out": 24}, "must leave some"),
        ({"share": 2}, "share must"),
        ({"model": "cifar/resnt"}, "Did you mean"),
        ({"model": "cifar/vgg", "data": [(photos(1)[0], 0)] * 9}, "one class"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        tuning(**settings)


def test_a_diverged_run_writes_no_checkpoint():
    with pytest.raises(InputError, match="diverged"):
        fit(tuning(objective="standard", attacks=None, held_out=0, learning_rate=1e30))
    assert not Path("out/config.json").exists()


def test_milestones_divide_the_rate():
    rates = []

    class Watch(L.Callback):
        def on_train_batch_start(self, trainer, *_):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    fit(tuning(milestones=[1, 2], learning_rate=0.1), max_epochs=3, callbacks=[Watch()])
    assert rates == pytest.approx([0.1] * 5 + [0.01] * 5 + [0.001] * 5)
