import os

import pytest
import torch
from helpers import STANDARD, VGG, clip_tokenizer, photos, predictions, small_net

from aca_lightning import load_classifier

# Tests run side by side, so each keeps to one thread, and so do the processes that it starts.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def net():
    return small_net()


@pytest.fixture
def batch(net):
    images = photos()
    return images, predictions(net, images)


@pytest.fixture(scope="session")
def resnet():
    return load_classifier(STANDARD)


@pytest.fixture(scope="session")
def pixel_folder(tmp_path_factory):
    """A small DDPM pipeline in diffusers' format."""
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    torch.manual_seed(0)
    unet = UNet2DModel(
        sample_size=16,
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder := tmp_path_factory.mktemp("ddpm"))
    return str(folder)


def _stable_diffusion(folder, prediction):
    from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    torch.manual_seed(0)
    shared = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
    unet = UNet2DConditionModel(
        sample_size=8,
        cross_attention_dim=16,
        attention_head_dim=2,
        use_linear_projection=prediction == "v_prediction",  # as in Stable Diffusion 2
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        **shared,
    )
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2, **shared
    )
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = CLIPTextModel(CLIPTextConfig(vocab_size=54, bos_token_id=0, eos_token_id=1, **sizes))
    scheduler = PNDMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1, prediction_type=prediction
    )
    parts = vae, text, clip_tokenizer(folder), unet, scheduler, None, None
    StableDiffusionPipeline(*parts, requires_safety_checker=False).save_pretrained(folder / "pipeline")
    return str(folder / "pipeline")


@pytest.fixture(scope="session")
def sd_folder(tmp_path_factory):
    """A small Stable Diffusion 1.x pipeline in diffusers' format."""
    return _stable_diffusion(tmp_path_factory.mktemp("sd1"), "epsilon")


@pytest.fixture(scope="session")
def sd2_folder(tmp_path_factory):
    return _stable_diffusion(tmp_path_factory.mktemp("sd2"), "v_prediction")


@pytest.fixture(scope="session")
def assets(tmp_path_factory):
    """The comparison attacks' outside networks and files: the real architectures and formats, small and untrained."""
    import numpy as np
    from transformers import Dinov2Config, Dinov2Model, SwinConfig, UperNetConfig, UperNetForSemanticSegmentation

    from aca_lightning.attacks.aids.colouriser import Colouriser

    folder = tmp_path_factory.mktemp("assets")
    torch.manual_seed(0)
    stages = [f"stage{number}" for number in (1, 2, 3, 4)]
    swin = SwinConfig(embed_dim=4, depths=[1] * 4, num_heads=[1] * 4, window_size=4, out_features=stages)
    config = UperNetConfig(backbone_config=swin, hidden_size=4, num_labels=150, use_auxiliary_head=False)
    UperNetForSemanticSegmentation(config).save_pretrained(folder / "upernet")
    Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(
        folder / "dino"
    )
    histograms = np.random.default_rng(0).random((150, 3, 4, 4, 4)) ** 20
    np.savez(folder / "150_20_hist", histograms / histograms.sum((2, 3, 4), keepdims=True))
    (folder / "150_20_hist.npz").rename(folder / "150_20_hist.zip")
    torch.save(Colouriser(2).state_dict(), folder / "pytorch.pth")
    return folder


@pytest.fixture(scope="session")
def vgg19():
    """VGG19's layers at a sixteenth of their width."""
    from torchvision.models import vgg

    torch.manual_seed(0)
    network = vgg.make_layers([width if width == "M" else width // 16 for width in vgg.cfgs["E"]])
    for layer in network:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return network


@pytest.fixture(scope="session")
def pool():
    return [(image.roll(i % 3, 0), i % 10) for i, image in enumerate(photos(20, 24))]


@pytest.fixture(scope="session")
def brief(assets, vgg19, pool):
    """Settings under which each comparison attack is quick, and needs no download."""
    colours = {"restarts": 2, "candidates": 3, "iterations": 2}
    upernet, dino = {"segmenter": str(assets / "upernet"), "segmenter_size": 64}, {"segmenter": str(assets / "dino")}
    return {
        "ace": {"iterations": 40},
        "adef": {"iterations": 3},
        "cadv": {"colouriser": assets / "pytorch.pth", "working_size": 32, "iterations": 3, "learning_rate": 0.1},
        "cadv-local": {"iterations": 3, "learning_rate": 0.01},
        "colorfool": {**upernet, "trials": 20},
        "colorfool-local": {**dino, "trials": 20},
        "ncf": {**upernet, **colours, "library": assets / "150_20_hist.zip"},
        "ncf-local": {**dino, **colours, "pool": pool, "kinds": 4},
        "recoloradv": {"iterations": 3, "nodes": (4, 6, 6), "learning_rate": 0.01},
        "sae": {"trials": 20},
        "style": {"features": vgg19, "pool": pool, "iterations": 3},
        "style-local": {"features": VGG, "pool": pool, "iterations": 3},
        "tadv": {"features": vgg19, "pool": pool, "iterations": 3, "rounds": 2},
        "tadv-local": {"features": VGG, "pool": pool, "iterations": 3, "rounds": 2},
    }
