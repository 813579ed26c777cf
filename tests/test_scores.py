import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torchvision
from helpers import photos
from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

from aca_lightning import InputError
from aca_lightning.metrics.scores import create_score


@torch.no_grad()
def test_dinov2_tells_an_edit_from_another_picture():
    score, images = create_score("dinov2"), photos(2, 224)
    prepared = score.prepare(images)
    assert (score(0.95 * images, prepared) > 0.95).all()
    assert (score(images.flip(0), prepared) < 0.3).all()


@torch.no_grad()
def test_lpips_is_torchmetrics_per_image(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))  # The real architecture, with random weights in its cache.
    (cache := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    url = torchvision.models.SqueezeNet1_1_Weights.IMAGENET1K_V1.url
    torch.save(torchvision.models.squeezenet1_1().state_dict(), cache / Path(url).name)
    score, images = create_score("lpips", network="squeeze"), photos(2, 64)
    expected = LearnedPerceptualImagePatchSimilarity("squeeze", normalize=True)(images[:1], images[1:])
    torch.testing.assert_close(
        score(images[[0, 1]], score.prepare(images[[1, 1]])), torch.stack([expected, 0 * expected])
    )


def test_the_papers_quality_scores_use_pyiqas_names(monkeypatch):
    class Brightness(torch.nn.Module):
        def forward(self, images):
            assert images.shape[-2:] == (224, 224)
            return images.mean((1, 2, 3))[:, None]

    asked = []
    fake = SimpleNamespace(create_metric=lambda name, device: asked.append(name) or Brightness())
    monkeypatch.setitem(sys.modules, "pyiqa", fake)
    scores = [create_score(name) for name in ("nima-ava", "hyperiqa", "musiq-ava", "musiq-koniq", "tres")]
    assert asked == ["nima", "hyperiqa", "musiq-ava", "musiq", "tres"]
    assert scores[0](torch.ones(2, 3, 8, 8), None).tolist() == [1, 1]
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    with pytest.raises(InputError, match=r"non-commercial.*\[iqa\]"):
        create_score("tres")
