from io import BytesIO

import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler
from helpers import ROOT, STANDARD, VGG, photos, predictions
from PIL import Image

from aca_lightning import InputError, create_attack, create_defense, list_defenses
from aca_lightning.data.images import from_pil, to_pil
from aca_lightning.defenses.hgd import Denoiser
from aca_lightning.defenses.resize_pad import resize_and_pad
from aca_lightning.metrics.fidelity import psnr
from aca_lightning.pixels import quantize
from aca_lightning.randomness import Draws


@pytest.fixture(params=[name for name in list_defenses() if name != "hgd"])
def defense(request, pixel_folder):
    settings = {
        "resize-pad": {"views": 3},
        "nips-r3": {"models": [STANDARD, VGG] * 2},
        "hgd-local": {"weights": ROOT / "checkpoints" / "cifar10-hgd"},
        "diffpure": {"manifold": pixel_folder, "timestep": 3},
        "diffpure-tiled": {"manifold": pixel_folder, "timestep": 9},
    }
    return create_defense(request.param, **settings.get(request.param, {}))


def test_a_verdict_does_not_depend_on_the_batch(defense, net):
    model, images = defense(net.double()), photos(3, (30, 26)).double()
    state = torch.get_rng_state()
    with torch.no_grad():
        torch.testing.assert_close(
            model(images), torch.cat([model(image[None]) for image in images]), atol=1e-4, rtol=0
        )
        assert model(images).shape[0] == 3
    assert torch.equal(state, torch.get_rng_state())


def test_an_adaptive_attack_lowers_the_defended_confidence(defense, resnet):
    model, images = defense(resnet), photos(4)
    labels = predictions(model, images)
    result = create_attack("pgd", iterations=3)(model.adaptive(2), images, labels)
    with torch.no_grad():
        before, after = (model(x).softmax(1)[range(4), labels].mean() for x in (images, result))
    assert after < 0.7 * before


def test_bit_reduction_resists_a_naive_attack_and_falls_to_the_adaptive_one(resnet):
    model, images = create_defense("bit-reduction", bits=3)(resnet), photos(16)
    labels = predictions(model, images)
    with pytest.raises(InputError, match="adaptively"):
        create_attack("mifgsm")(model, images, labels)
    attack = create_attack("mifgsm", allow_zero_gradient=True)
    assert (predictions(model, attack(model, images, labels)) == labels).all()
    assert (predictions(model, attack(model.adaptive(), images, labels)) != labels).all()


def test_the_attacker_never_sees_the_defenders_draws(net):
    model, images = create_defense("resize-pad", views=1)(net), photos()
    assert not torch.allclose(model(images), model.adaptive(1)(images))


def test_bit_reduction_and_jpeg_values():
    ramp = torch.tensor([0, 0.24, 0.25, 0.6, 0.75, 1]).view(1, 1, 1, -1)
    assert (3 * create_defense("bit-reduction").purify(ramp, None)).flatten().tolist() == [0, 0, 1, 2, 3, 3]
    to_pil(photos(1)[0]).save(file := BytesIO(), "JPEG", quality=75)
    assert torch.equal(create_defense("jpeg").purify(photos(1), None)[0], from_pil(Image.open(file)))


def test_resize_and_pad_has_the_published_geometry():
    images = torch.linspace(0.6, 1, 299).expand(1, 3, 299, 299)
    draws, sides, mirrored = Draws(images), set(), set()
    for _ in range(120):
        view = resize_and_pad(images, draws)[0, 0]
        content = view[(view > 0.5).any(1)][:, (view > 0.5).any(0)]
        assert view.shape == (331, 331)
        assert content.shape[0] == content.shape[1]
        assert content.unique().numel() == 299
        sides.add(len(content))
        mirrored.add(bool(content[0, 0] == 1))
    assert (min(sides), max(sides), mirrored) == (310, 330, {False, True})


def test_diffpure_is_ancestral_sampling(pixel_folder, monkeypatch):
    images, noise = photos(1, 16).double(), torch.randn(1, 3, 16, 16, dtype=torch.float64)
    monkeypatch.setattr(Draws, "normal", lambda *_: noise)
    monkeypatch.setattr("diffusers.schedulers.scheduling_ddpm.randn_tensor", lambda *_, **__: noise)
    unet, scheduler = DDPMPipeline.from_pretrained(pixel_folder).unet.double(), DDPMScheduler()
    expected = scheduler.add_noise(2 * images - 1, noise, torch.tensor([19]))
    for t in reversed(range(20)):
        expected = scheduler.step(unet(expected, t).sample, t, expected).prev_sample
    found = create_defense("diffpure", manifold=pixel_folder, timestep=20).purify(images, Draws(images))
    torch.testing.assert_close(found, ((expected + 1) / 2).clamp(0, 1).detach(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "size"), [("diffpure", 32), ("diffpure-tiled", (40, 70))])
def test_diffpure_with_real_weights_removes_noise(name, size):
    clean = photos(1, size)
    noisy = quantize(clean + 0.08 * torch.randn_like(clean))
    defense = create_defense(name, steps=3, timestep=60)
    assert psnr(defense.purify(noisy, Draws(noisy)), clean) > psnr(noisy, clean) + 2
    assert "3 denoising steps" in defense.substitute


def test_diffpure_refuses_to_shrink_photographs():
    assert create_defense("diffpure").substitute is None
    with pytest.raises(InputError, match="diffpure-tiled"):
        create_defense("diffpure").check(photos(1, 224))


@pytest.mark.parametrize(
    ("file", "prefix", "std"), [("denoise_res_015", "0.", 0.229), ("denoise_incepv3_012", "", 0.5)]
)
def test_hgd_reads_the_published_layout(file, prefix, std):
    state = Denoiser().state_dict()
    assert state["back.0.0.conv.weight"].shape == (64, 192, 3, 3)
    assert state["back.3.0.conv.weight"].shape == (256, 512, 3, 3)
    published = {f"net.denoise.{prefix}{key}": value for key, value in state.items() if "num_batches" not in key}
    others = {"net.fc.weight": torch.ones(2), "net.denoise.1.fwd.0.0.conv.weight": torch.ones(2)}
    torch.save({"epoch": 1, "state_dict": published | others}, f"{file}.ckpt")
    defense, image = create_defense("hgd", weights=f"{file}.ckpt"), photos(1, 299)
    network = defense._loaded[0]
    torch.testing.assert_close(network.state_dict(), state)
    assert network.input_std.flatten()[0] == std
    assert defense.purify(image, None).shape == image.shape
