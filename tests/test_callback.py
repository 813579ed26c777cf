from collections import namedtuple

import lightning as L
import pytest
import torch
from helpers import STANDARD, Plain, photos, predictions, quick, small_net, trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from transformers.modeling_outputs import ImageClassifierOutput

from aca_lightning import ACACallback, InputError, load_classifier
from aca_lightning.metrics.fidelity import psnr, ssim

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
Pair = namedtuple("Pair", "label image")


def loader(*tensors, size=2):
    return DataLoader(TensorDataset(*tensors), size)


def whole(*batches):
    return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)


def seen(module):
    return torch.cat([batch[0] for batch in module.seen])


def unchanged(model, images, labels):
    """An attack that runs the model, so that any side effect would show, but changes nothing."""
    quick()(model, images, labels)
    return images


@pytest.mark.parametrize("stage", ["validate", "test", "predict"])
def test_an_unchanged_module_gets_adversarial_batches(stage, batch):
    module, callback = Plain(), ACACallback(quick())
    getattr(runner := trainer(callbacks=[callback]), stage)(module, loader(*batch, size=4))
    assert torch.equal(seen(module), quick()(small_net(), *batch))
    assert "batch_to_device" not in vars(runner.strategy)
    assert len(callback.results) == 5


def test_the_logged_figures(resnet):
    images = photos(5)
    labels = predictions(resnet, images)
    labels[0] = (labels[0] + 1) % 10
    module = Plain(resnet)
    attack = quick(radius=0.01, step_size=0.01)
    (logged,) = trainer(callbacks=[ACACallback(attack)]).validate(module, loader(images, labels))
    robust = (predictions(resnet, seen(module)) == labels).float().mean().item()
    assert logged == pytest.approx(
        {
            "aca/clean_acc": 0.8,
            "aca/robust_acc": robust,
            "aca/asr": 1 - robust,
            "aca/psnr": psnr(seen(module), images).mean().item(),
            "aca/ssim": ssim(seen(module), images).mean().item(),
        }
    )


def test_the_default_callback_under_a_default_trainer(resnet):
    images = photos(2)
    (logged,) = L.Trainer(callbacks=[ACACallback()]).validate(
        Plain(resnet), loader(images, predictions(resnet, images))
    )
    assert (logged["aca/clean_acc"], logged["aca/asr"]) == (1, 1)
    assert logged["aca/psnr"] >= 30


@pytest.mark.parametrize(
    ("pack", "image"),
    [
        (lambda x, y: (x, y, "extra"), 0),
        (lambda x, y: [x, y], 0),
        (lambda x, y: Pair(y, x), 1),
        (lambda x, y: {"label": y, "image": x}, "image"),
        (lambda x, y: {"pixel_values": x, "labels": y, "target": y + 1}, "pixel_values"),
    ],
)
def test_containers_are_rebuilt_and_never_written_to(batch, pack, image):
    class PassThrough(Plain):
        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            return batch

    module, cached = PassThrough(), pack(*batch)
    trainer(callbacks=[ACACallback(quick())]).validate(module, whole(cached))
    assert type(module.seen[0]) is type(cached)
    assert torch.equal(module.seen[0][image], quick()(small_net(), *batch))
    assert torch.equal(cached[image], photos())


def test_unusual_keys_are_asked_for(batch):
    data = whole({"pic": batch[0], "kind": batch[1], "aim": (batch[1] + 1) % 5})
    with pytest.raises(InputError, match="image_key="):
        trainer(callbacks=[ACACallback(quick())]).validate(Plain(), data)
    callback = ACACallback(quick(), image_key="pic", label_key="kind", targets="aim")
    trainer(callbacks=[callback]).validate(module := Plain(), data)
    assert torch.equal(module.seen[0]["pic"], quick()(small_net(), *batch, targets=(batch[1] + 1) % 5))


def test_a_normalised_loader(batch):
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    data = loader((batch[0] - mean) / std, batch[1])
    with pytest.raises(InputError, match="mean= and std="):
        trainer(callbacks=[ACACallback("pgd")]).validate(Plain(), data)
    with pytest.raises(InputError, match="check that they are the loader's"):
        trainer(callbacks=[ACACallback("pgd", mean=0.5, std=0.5)]).validate(Plain(), data)
    trainer(callbacks=[ACACallback("pgd", mean=MEAN, std=STD)]).validate(module := Plain(), data)
    assert (seen(module) * std + mean - batch[0]).abs().max() == pytest.approx(8 / 255, abs=1e-5)


def test_a_loaded_surrogate_reads_pixels_whatever_the_loader_does(batch):
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    callback = ACACallback("mifgsm", surrogate=STANDARD, mean=MEAN, std=STD)
    trainer(callbacks=[callback]).validate(module := Plain(), loader((batch[0] - mean) / std, batch[1], size=4))
    expected = callback.attack(load_classifier(STANDARD), *batch)
    assert (seen(module) * std + mean - expected).abs().mean() < 2e-3


def test_hugging_face_outputs_and_a_forward_that_logs(batch):
    class Structured(Plain):
        def forward(self, images):
            self.log("inside", 1.0)
            return ImageClassifierOutput(loss=images.sum(), logits=self.net(images))

    (logged,) = trainer(callbacks=[ACACallback(quick())]).validate(module := Structured(), loader(*batch, size=4))
    assert torch.equal(seen(module), quick()(small_net(), *batch))
    assert "inside" not in logged
    assert "log" not in vars(module)


def test_a_module_without_forward(batch):
    class Bare(Plain):
        forward = L.LightningModule.forward

    with pytest.raises(InputError, match="has no forward"):
        trainer(callbacks=[ACACallback(quick())]).validate(Bare(), loader(*batch))
    callback = ACACallback(quick(), logits=lambda module, images: module.net(images))
    trainer(callbacks=[callback]).validate(module := Bare(), loader(*batch, size=4))
    assert torch.equal(seen(module), quick()(small_net(), *batch))


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bf16-mixed", torch.bfloat16), ("bf16-true", torch.bfloat16), ("64-true", torch.float64)]
)
def test_the_victim_runs_in_the_trainers_precision(batch, precision, dtype):
    module, dtypes = Plain(), set()
    module.net[0].register_forward_hook(lambda _, inputs, output: dtypes.add(output.dtype))
    runner = trainer(callbacks=[ACACallback(quick())], precision=precision, max_epochs=1)
    runner.fit(module, loader(*batch))
    module.seen.clear()
    (logged,) = runner.validate(module, loader(*batch))
    assert dtypes == {dtype}
    sources = batch[0].to(seen(module).dtype).double()
    assert logged["aca/psnr"] == pytest.approx(psnr(seen(module).double(), sources).mean().item(), abs=1e-3)
    assert (psnr(seen(module).double(), sources) >= 30).all()


@pytest.mark.parametrize(("share", "count"), [(0.0, 0), (0.5, 4), (1.0, 8)])
def test_the_share_of_a_training_batch(share, count):
    images, callback, clean = photos(8), ACACallback(quick(), share=share), []

    class Curious(Plain):
        def on_train_batch_start(self, batch, batch_idx):
            clean.append(callback.clean_batch[0])

    trainer(callbacks=[callback], max_epochs=1).fit(module := Curious(), loader(images, torch.zeros(8).long(), size=8))
    assert (seen(module) != images).flatten(1).any(1).sum() == count
    assert torch.equal(clean[0], images)


def test_a_small_share_of_small_batches_is_not_rounded_away():
    images = photos(40)
    callback = ACACallback("fgsm", share=0.2)
    trainer(callbacks=[callback], max_epochs=1).fit(module := Plain(), loader(images, torch.zeros(40).long()))
    assert 3 <= (seen(module) != images).flatten(1).any(1).sum() <= 14


def test_training_is_otherwise_untouched(batch):
    """Weights, BatchNorm, frozen layers, accumulated gradients and dropout's draws all end as without the attack."""

    def train(*callbacks):
        torch.manual_seed(1)
        module = Plain(nn.Sequential(nn.BatchNorm2d(3), *small_net()).train())
        module.net[0].eval()
        trainer(callbacks=list(callbacks), max_epochs=2, accumulate_grad_batches=2).fit(module, *[loader(*batch)] * 2)
        return module.state_dict()

    torch.testing.assert_close(train(ACACallback(unchanged)), train(), atol=0, rtol=0)


def test_each_epoch_draws_anew_and_the_sanity_check_is_left_alone(batch):
    module = Plain()
    module.configure_optimizers = lambda: torch.optim.SGD(module.parameters(), 0.0)
    trainer(callbacks=[ACACallback(quick())], max_epochs=2).fit(module, whole(batch), whole(batch))
    sanity, train_1, validate_1, train_2, validate_2 = (images for images, _ in module.seen)
    assert torch.equal(sanity, batch[0])
    assert torch.equal(validate_1, validate_2)
    assert not torch.equal(train_1, train_2)


def test_the_attack_follows_a_datamodules_own_hook(batch):
    class Data(L.LightningDataModule):
        def val_dataloader(self):
            return loader(1 - batch[0], batch[1], size=4)

        def on_after_batch_transfer(self, inputs, dataloader_idx):
            return 1 - inputs[0], inputs[1]

    trainer(callbacks=[ACACallback("fgsm")]).validate(module := Plain(), Data())
    assert (seen(module) - batch[0]).abs().max() == pytest.approx(8 / 255, abs=1e-5)


def test_several_loaders_are_counted_apart(batch):
    wrong = loader(batch[0], (batch[1] + 1) % 5)
    runner = trainer(callbacks=[ACACallback(quick())])
    runner.validate(Plain(), [loader(*batch), wrong])
    assert [runner.callback_metrics[f"aca/clean_acc/dataloader_idx_{i}"] for i in (0, 1)] == [1, 0]


def test_a_cache_from_an_earlier_validate_and_a_fit_afterwards(batch):
    class Caching(Plain):
        scale = None

        def forward(self, images):
            self.scale = torch.ones(1) if self.scale is None else self.scale
            return self.net(images * self.scale)

        def validation_step(self, batch, batch_idx):
            self.seen = [(batch[0], self(batch[0]))]

    trainer().validate(module := Caching(), loader(*batch))
    runner = trainer(callbacks=[ACACallback(quick())], max_epochs=1)
    runner.validate(module, loader(*batch, size=4))
    assert torch.equal(seen(module), quick()(small_net(), *batch))
    runner.fit(module := Plain(), loader(*batch))
    assert not torch.equal(seen(module), batch[0])


@pytest.mark.parametrize(("error", "raised"), [(OSError, OSError), (StopIteration, RuntimeError)])
def test_an_exception_surfaces_and_unhooks(batch, error, raised):
    def broken(model, images, labels):
        raise error

    with pytest.raises(raised):
        (runner := trainer(callbacks=[ACACallback(broken)])).validate(Plain(), loader(*batch))
    assert "batch_to_device" not in vars(runner.strategy)


def test_two_callbacks_must_not_share_a_stage(batch):
    with pytest.raises(InputError, match="Two ACACallbacks"):
        trainer(callbacks=[ACACallback("pgd"), ACACallback("fgsm")]).validate(Plain(), loader(*batch))
    callbacks = [ACACallback("fgsm", stages=["train"]), ACACallback(quick(), stages=["validate"])]
    runner = trainer(callbacks=callbacks, max_epochs=1, num_sanity_val_steps=0)
    runner.fit(module := Plain(), whole(batch), whole(batch))
    assert (module.seen[0][0] - batch[0]).abs().max() == pytest.approx(8 / 255, abs=1e-5)
    assert torch.equal(module.seen[1][0], quick()(module.net, *batch))
    assert "batch_to_device" not in vars(runner.strategy)


def test_steps_that_fetch_their_own_batches_are_refused(batch):
    class Fetching(Plain):
        def validation_step(self, dataloader_iter):
            next(dataloader_iter)

    with pytest.raises(InputError, match="dataloader_iter"):
        trainer(callbacks=[ACACallback(quick())]).validate(Fetching(), loader(*batch))


def test_nan_logits_are_no_success(batch):
    module = Plain()
    module.net[-1].bias.data[:] = torch.nan
    (logged,) = trainer(callbacks=[ACACallback(quick(), surrogate=small_net())]).validate(module, loader(*batch))
    assert (logged["aca/asr"], logged["aca/robust_acc"]) == (0, 0)


def test_checkpoints_hold_nothing_of_the_attack(batch, tmp_path):
    runner = trainer(callbacks=[ACACallback(quick(), surrogate=small_net(1))], max_epochs=1)
    runner.fit(Plain(), loader(*batch))
    runner.save_checkpoint(tmp_path / "last.ckpt")
    saved = torch.load(tmp_path / "last.ckpt", weights_only=True)
    assert saved["state_dict"].keys() == Plain().state_dict().keys()
    assert (tmp_path / "last.ckpt").stat().st_size < 30_000


def test_a_compiled_network(batch):
    module = Plain(torch.compile(small_net(), backend="aot_eager"))
    (logged,) = trainer(callbacks=[ACACallback("fgsm")]).validate(module, loader(*batch, size=4))
    assert logged["aca/psnr"] == pytest.approx(30.1, abs=0.3)


def test_lightning_cli_builds_the_callback(batch):
    from lightning.pytorch.cli import LightningCLI

    attack = {"class_path": "aca_lightning.attacks.PGD", "init_args": {"iterations": 3}}
    callback = {"class_path": "aca_lightning.ACACallback", "init_args": {"attack": attack, "share": 0.5}}
    cli = LightningCLI(Plain, run=False, args={"trainer": {"callbacks": [callback], "logger": False}})
    (built,) = (c for c in cli.trainer.callbacks if isinstance(c, ACACallback))
    assert (built.attack.iterations, built.share) == (3, 0.5)


def test_a_head_that_starts_at_zero_trains(batch):
    module = Plain()
    nn.init.zeros_(module.net[-1].weight)
    trainer(callbacks=[ACACallback("fgsm")], max_epochs=1).fit(module, loader(*batch))
    assert (seen(module) != batch[0]).flatten(1).any(1).tolist() == [False, False, True, True]
