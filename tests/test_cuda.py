import pytest
import torch
from helpers import STANDARD, VGG, Plain, image_folder, photos, predictions, quick, small_net, trainer
from torch.utils.data import DataLoader, TensorDataset

from aca_lightning import ACA, ACACallback, DefenseBenchmark
from aca_lightning.metrics.fidelity import psnr
from aca_lightning.randomness import Draws

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_draws_and_float64_results_match_the_cpu(batch):
    images, labels = batch[0].double(), batch[1]
    torch.testing.assert_close(Draws(images.cuda()).uniform(99).cpu(), Draws(images).uniform(99))
    state = torch.cuda.get_rng_state()
    result = quick()(small_net().double().cuda(), images.cuda(), labels.cuda())
    assert result.is_cuda
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert (result.cpu() - quick()(small_net().double(), images, labels)).abs().mean() < 1e-4


def test_the_paper_preset(sd_folder):
    net, images = small_net().cuda(), photos(2, 16).cuda()
    result = ACA.paper(manifold=sd_folder, prompt="a photo", steps=3)(net, images, predictions(net, images))
    assert result.is_cuda
    assert not torch.equal(result, images)


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_the_callback_in_fit_and_validate(batch, precision):
    runner = trainer(
        accelerator="cuda", devices=1, precision=precision, max_epochs=1, callbacks=[ACACallback(ACA.fast())]
    )
    runner.fit(module := Plain(), data := DataLoader(TensorDataset(*batch), 4))
    runner.validate(module, data)
    assert all(((decibels := psnr(x.cpu(), batch[0])) >= 30).all() and (decibels < 60).all() for x, _ in module.seen)


def test_a_defence_benchmark(tmp_path, resnet):
    defenses = ["jpeg", "resize-pad(views=2)", "nips-r3-local", "diffpure(manifold='distilled', steps=1)"]
    settings = {"attacks": "aca-fast", "surrogates": STANDARD, "victims": [STANDARD, VGG], "metrics": [], "out": "run"}
    module = DefenseBenchmark(image_folder(tmp_path / "data", resnet), defenses=defenses, adaptive=True, **settings)
    trainer(accelerator="cuda", devices=1).test(module)
    assert module.results["worst_case"][0]["robust_acc"]["value"] == 0
    assert module.run.records().within_floor.all()


def test_the_loop_never_waits_for_the_device():
    net, images = small_net().cuda(), photos(2, 96).cuda()

    def waits(attack):
        attack(net, images, [0, 1])
        with pytest.warns(UserWarning) as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                attack(net, images, [0, 1])
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    assert (
        waits(quick(iterations=30, keep="fooling")) < waits(quick(iterations=1)) + 12
    )  # The floor's last check varies.
