import pytest
import torch
from helpers import VGG, photos, predictions, quick
from torch.nn import functional as F
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from aca_lightning import ACA, load_classifier
from aca_lightning.attacks.controls import controls
from aca_lightning.attacks.rendering import soft_boundary
from aca_lightning.manifolds import load_manifold
from aca_lightning.manifolds.ddim import denoise, invert, schedule
from aca_lightning.metrics.fidelity import Floor, is_enlarged, psnr, ssim
from aca_lightning.models import Classifier
from aca_lightning.pixels import quantize
from aca_lightning.randomness import Draws


def their_psnr(images, sources):
    return peak_signal_noise_ratio(images, sources, 1.0, reduction="none", dim=(1, 2, 3))


def their_ssim(images, sources):
    return structural_similarity_index_measure(images, sources, data_range=1.0, reduction="none")


@pytest.mark.parametrize(("momentum", "boundary"), [(1.0, True), (0.0, False)])
def test_the_paper_preset_is_algorithm_1(sd_folder, net, momentum, boundary):
    """The algorithm, written out for one image, on a model that the attack never fools."""
    net[-1].bias.data[0] += 6
    model, image, label = Classifier(net, std=0.25).double(), photos(1, 16).double(), torch.tensor([0])
    manifold = load_manifold(sd_folder).placed(torch.device("cpu"), torch.float64)
    steps, text, null = schedule(manifold, 3), manifold.embed(["a cat"]), manifold.embed([""])
    start = invert(manifold, manifold.encode(image), steps, text)[0]
    delta = velocity = torch.zeros_like(start)
    for _ in range(5):
        latent = start + delta
        for step in steps:
            latent = denoise(manifold, latent, step, text, null, 7.5)
        decoded = manifold.decode(latent.requires_grad_())
        decoded = soft_boundary(decoded) if boundary else decoded
        loss = F.cross_entropy(model(decoded), label) - 0.1 * ((decoded - image) / 0.25).norm()
        (gradient,) = torch.autograd.grad(loss, latent)
        velocity = momentum * velocity + gradient / gradient.abs().sum()
        delta = (delta + 0.04 * velocity.sign()).clamp(-0.1, 0.1)
    settings = {"steps": 3, "null_text_iterations": 0, "iterations": 4, "momentum": momentum, "boundary": boundary}
    result = ACA.paper(manifold=sd_folder, prompt="a cat", **settings)(model, image, label)
    assert torch.equal(result, quantize(decoded))


def test_boundary_processing_keeps_white_white():
    values = torch.tensor([-3.0, -1e-4, 0.0, 0.3, 1.0, 1.0001, 4.0], dtype=torch.float64)
    torch.testing.assert_close(soft_boundary(values), values.clamp(0, 1), atol=1.01e-4, rtol=0)


def test_the_latest_fooling_iterate_is_kept(net, batch):
    judged = []

    def fooled_only_by_the_third(images):
        if images.requires_grad:
            return net(images)
        judged.append(images)
        return F.one_hot((batch[1] + (len(judged) == 3)) % 5, 5).float()

    result = quick(iterations=4, floor=None, keep="fooling")(fooled_only_by_the_third, *batch)
    assert torch.equal(result, judged[2])
    assert not torch.equal(result, judged[-1])


def test_no_iterations_return_the_source_exactly(net, sd_folder):
    images = photos(2, (50, 75))
    assert torch.equal(ACA(manifold=sd_folder, iterations=0)(net, images, [0, 1]), images)


def test_our_fidelity_scores_are_torchmetrics(batch):
    sources = photos(4, (80, 50))
    images = (sources + 0.05 * torch.randn_like(sources)).clamp(0, 1)
    torch.testing.assert_close(psnr(images, sources), their_psnr(images, sources))
    torch.testing.assert_close(ssim(images, sources), their_ssim(images, sources), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("size", "least_psnr", "least_ssim"), [(32, 30, 0), (64, 30, 0), ((96, 150), 24, 0.8)])
def test_the_floor_holds_and_binds_under_any_radius(net, size, least_psnr, least_ssim):
    images = torch.cat([photos(3, size), torch.ones_like(photos(1, size))])
    result = quick(radius=3.0, step_size=1.5, keep="last")(net, images, predictions(net, images))
    decibels, similarity = their_psnr(result, images), their_ssim(result, images)
    assert (decibels >= least_psnr).all()
    assert (similarity >= least_ssim).all()
    assert ((decibels < Floor().of(images).psnr + 0.5) | (similarity < least_ssim + 0.02))[:3].all()


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("small", [32, 64])
def test_an_enlarged_image_keeps_the_strict_floor(net, mode, small):
    images = quantize(F.interpolate(photos(4, small), 224, mode=mode))
    assert is_enlarged(images).all()
    assert not is_enlarged(photos(4, 224)).any()
    assert (their_psnr(quick(radius=1.0, step_size=0.5)(net, images, [0] * 4), images) >= 30).all()


def test_an_ensemble_fools_all_its_members(resnet):
    models, images = [resnet, load_classifier(VGG)], photos(8)
    labels = predictions(resnet, images)
    result = ACA.fast()(models, images, labels)
    assert all((predictions(model, result) != labels).all() for model in models)


def test_the_default_attack_on_the_real_diffusion_model(resnet):
    images = photos(2)
    labels = predictions(resnet, images)
    result = ACA()(resnet, images, labels)
    assert (predictions(resnet, result) != labels).all()
    assert (their_psnr(result, images) >= 30).all()


def test_the_controls(resnet):
    attack, images = quick(iterations=4), photos(4)
    labels = predictions(resnet, images)
    adversarial = attack(resnet, images, labels)
    results = {name: control(resnet, images, labels) for name, control in controls(attack, adversarial).items()}
    assert torch.equal(results["reconstruction"], images)
    torch.testing.assert_close(psnr(results["random-direction"], images), psnr(adversarial, images), atol=0.15, rtol=0)
    assert (psnr(results["no-denoiser"], images) >= 30).all()
    assert not torch.equal(results["no-denoiser"], adversarial)


def test_draws_are_well_distributed_and_independent():
    draws = Draws(photos(2), 0)
    first, second = draws.normal(50_000), draws.normal(50_000)
    assert first.mean().abs() < 0.01
    assert first.std() == pytest.approx(1, abs=0.01)
    assert (torch.corrcoef(torch.cat([first, second])) - torch.eye(4)).abs().max() < 0.02
    assert draws.integers(1000, low=2, high=5).unique().tolist() == [2, 3, 4]


def test_a_photograph_far_larger_than_the_models_input():
    model, images, sizes = load_classifier(VGG), photos(2, (500, 700)), set()
    model.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[-2:]))
    labels = predictions(load_classifier(VGG), images)
    result = quick(radius=2.0)(model, images, labels)
    assert sizes == {(135, 189)}
    assert (their_psnr(result, images) >= 24).all()
    assert (their_ssim(result, images) >= 0.8).all()
    assert (predictions(model, result) != labels).all()


def test_flat_regions_are_spared(net):
    images = photos(2, 128)
    images[..., :64] = 0.8
    edits = (quick()(net, images, [0, 0]) - images).abs()
    assert edits[..., :48].mean() < 0.25 * edits[..., 64:].mean()


def test_a_floor_close_to_one(net):
    images = photos(2, 96)
    result = quick(floor=Floor(ssim=0.995))(net, images, [0, 0])
    assert ((their_ssim(result, images) >= 0.995) & (their_ssim(result, images) < 0.9995)).all()


@pytest.mark.parametrize(("prepare", "shrinks"), [(torch.nn.Identity(), True), (torch.nn.Hardtanh(0.2, 0.8), False)])
def test_a_wrapped_classifier_gets_a_smaller_copy_only_if_the_wrapper_leaves_pixels_alone(prepare, shrinks):
    model, widths = torch.nn.Sequential(prepare, load_classifier(VGG)), []
    model.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[-1]))
    quick()(model, photos(1, 300), [0])
    assert widths[-1] == (160 if shrinks else 300)
