import pytest
import torch
from helpers import STANDARD, clip_tokenizer, photos, predictions, small_net

from aca_lightning import load_classifier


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
