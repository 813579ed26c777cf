import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from helpers import ROOT, STANDARD, photos, predictions, trainer
from safetensors.torch import save_file
from torch import nn

from aca_lightning import InputError, load_classifier
from aca_lightning.data.images import to_pil
from aca_lightning.models.zoo import PINNED


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "google/vit-base-patch16-224"])
def test_real_weights_see_a_cat_and_a_coffee_at_any_size(name):
    model = load_classifier(name)
    cat, coffee = (model.class_names[i] for i in predictions(model, photos(2, (250, 330))))
    assert "cat" in cat
    assert "espresso" in coffee


@pytest.mark.parametrize("name", ["standard", "vgg", "densenet", "googlenet"])
def test_the_committed_checkpoints_see_a_pet_in_the_cat(name):
    model = load_classifier(ROOT / "checkpoints" / f"cifar10-{name}")
    assert {model.class_names[i] for i in model(photos(1, 90))[0].topk(2).indices} == {"cat", "dog"}


def test_a_checkpoint_from_a_later_release_or_a_truncated_one_is_refused(tmp_path):
    folder = Path(shutil.copytree(STANDARD, tmp_path / "copy"))
    (folder / "model.safetensors").write_bytes(b"short")
    with pytest.raises(InputError, match="Could not download or read the classifier"):
        load_classifier(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(InputError, match="newer aca-lightning"):
        load_classifier(folder)


@pytest.mark.parametrize("kind", ["convnext", "mobilevit", "mobilenet"])
def test_transformers_folders_match_their_own_processor(tmp_path, kind):
    config, processor, side = {
        "convnext": lambda: (
            transformers.ConvNextConfig(hidden_sizes=[8] * 4, depths=[1] * 4, num_labels=3, initializer_range=0.5),
            transformers.ConvNextImageProcessor(size={"shortest_edge": 384}, image_mean=[0.1, 0.2, 0.3]),
            384,
        ),
        "mobilevit": lambda: (  # BGR, and no normalisation
            transformers.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, initializer_range=0.3),
            transformers.MobileViTImageProcessor(size={"shortest_edge": 64}, crop_size=64),
            64,
        ),
        "mobilenet": lambda: (  # a background class in front
            transformers.MobileNetV2Config(id2label={i: str(i or "background") for i in range(1001)}),
            transformers.MobileNetV2ImageProcessor(size={"shortest_edge": 64}, crop_size=64),
            64,
        ),
    }[kind]()
    reference = transformers.AutoModelForImageClassification.from_config(config).eval()
    reference.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, images = load_classifier(tmp_path), photos(2, side)
    fed = []
    model.network.model.register_forward_pre_hook(lambda _, a, k: fed.append(k["pixel_values"]), with_kwargs=True)
    expected = processor(list(map(to_pil, images)), return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(
        model(images), reference(expected).logits[:, kind == "mobilenet" :], atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(fed[0], expected, atol=1e-5, rtol=0)


def test_a_backbone_without_a_head_is_refused():
    with pytest.raises(InputError, match="predictions would be random"):
        load_classifier("facebook/dinov2-small")


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_local_weights_with_another_head_and_a_prefix(tmp_path, library):
    build = timm.create_model if library == "timm" else torchvision.models.get_model
    network, images = build("resnet18", num_classes=7).eval(), photos(2, 224)
    torch.save({"state_dict": {f"module.{k}": v for k, v in network.state_dict().items()}}, tmp_path / "w.pth")
    model = load_classifier(f"{library}/resnet18@{tmp_path / 'w.pth'}")
    normalised = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(images)
    torch.testing.assert_close(model(images), network(normalised), atol=1e-4, rtol=1e-4)
    assert model.class_names is None
    with pytest.raises(InputError, match="do not fit"):
        load_classifier(f"{library}/resnet34@{tmp_path / 'w.pth'}")
    with pytest.raises(InputError, match="no architecture"):
        load_classifier(tmp_path / "w.pth")


def test_torchvision_reads_its_published_weights_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    network, weights = torchvision.models.mobilenet_v2(), torchvision.models.MobileNet_V2_Weights.IMAGENET1K_V1
    (tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(network.state_dict(), tmp_path / "hub" / "checkpoints" / Path(weights.url).name)
    model = load_classifier("MN-v2")
    torch.testing.assert_close(model.network.state_dict(), network.state_dict())
    assert (model.input_size, model.class_names[0]) == ((224, 224), "tench")


@pytest.mark.parametrize("name", PINNED)
def test_short_names_pin_weights_that_exist_with_the_papers_normalisation(name):
    library, model = PINNED[name][0].split("/")
    if library == "timm":
        std = timm.get_pretrained_cfg(model, allow_unregistered=False).std
    else:
        architecture, tag = model.split(".")
        std = torchvision.models.get_model_weights(architecture)[tag].transforms().std
    assert std[0] == {"mobvit-s": 1, "vit-b": 0.5, "incres-v2-ens": 0.5, "adv-inc-v3": 0.5}.get(name, 0.229)


def test_a_lightning_checkpoint_and_an_import_path(tmp_path):
    (tmp_path / "mine.py").write_text("from helpers import Plain, small_net\nnet = small_net(3)\n")
    from helpers import Plain, small_net

    runner, module, images = trainer(max_epochs=1), Plain(small_net(2)), photos()
    runner.fit(module, torch.utils.data.DataLoader(list(zip(images, range(4), strict=True)), 2))
    runner.save_checkpoint(tmp_path / "last.ckpt")
    torch.testing.assert_close(load_classifier("helpers:Plain@last.ckpt")(images), module(images))
    torch.testing.assert_close(load_classifier("mine.py:small_net", weights="last.ckpt")(images), module(images))
    torch.testing.assert_close(load_classifier("mine.py:net", mean=0.5, std=0.5)(images), small_net(3)(2 * images - 1))


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_weight_files_cannot_run_code():
    torch.save({"state_dict": {}, "extra": Touch()}, "bad.ckpt")
    np.save("bad.npy", np.array({"extra": Touch()}))
    for name in ("timm/resnet18@bad.ckpt", "helpers:Plain@bad.ckpt", "inc-v3-ens3@bad.npy"):
        with pytest.raises(InputError, match=r"could run code|only NumPy arrays"):
            load_classifier(name)
    assert not Path("ran").exists()


def test_the_ensemble_inception_loader(tmp_path):
    """A file in the published layout gives the logits of the same weights under TensorFlow's pooling."""
    network, layers = timm.create_model("inception_v3").eval(), {}
    units = [module for module in network.modules() if hasattr(module, "conv") and hasattr(module, "bn")]
    for i, unit in reversed(list(enumerate(units))):
        nn.init.kaiming_normal_(unit.conv.weight)
        nn.init.normal_(unit.bn.running_mean, std=0.1)
        layers[f"InceptionV3/{i:02}/Conv2D"] = {"weights": unit.conv.weight.detach().numpy()}
        statistics = {"mean": unit.bn.running_mean, "var": unit.bn.running_var, "bias": unit.bn.bias.detach()}
        layers[f"InceptionV3/{i:02}/BatchNorm/FusedBatchNorm"] = {k: v.numpy() for k, v in statistics.items()}
    weight, bias = (torch.cat([p[:1] + 9, p]).detach().numpy() for p in (network.fc.weight, network.fc.bias))
    layers["InceptionV3/Logits/Conv2d_1c_1x1/Conv2D"] = {"weights": weight[:, :, None, None], "bias": bias}
    layers["InceptionV3/AuxLogits/Conv2d_1b_1x1/Conv2D"] = {"weights": np.zeros((1, 1, 1, 1), np.float32)}
    np.save(tmp_path / "ens3.npy", np.array(layers))
    save_file(network.state_dict(), tmp_path / "ens3.safetensors")
    images, pool = photos(1, 299), nn.functional.avg_pool2d
    found = [load_classifier(f"inc-v3-ens3@{tmp_path / name}")(images) for name in ("ens3.npy", "ens3.safetensors")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nn.functional, "avg_pool2d", lambda *a, **k: pool(*a, **k, count_include_pad=False))
        expected = network(2 * images - 1)
    assert len(units) == 94
    for logits in found:
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["res-de", "shape-res"])
def test_the_shape_and_texture_loaders(name):
    network = torchvision.models.resnet50()
    state = {f"module.{key}": value for key, value in network.state_dict().items()}
    torch.save({"epoch": 9, "state_dict": state | {"module.bn1.aux_bn.weight": torch.ones(64)}}, "model.pth.tar")
    torch.testing.assert_close(load_classifier(f"{name}@model.pth.tar").network.state_dict(), network.state_dict())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet5o", "Did you mean 'resnet50'"),
        ("./gone", "does not exist"),
        ("res-de", "res-de@FILE"),
        ("a.py:b", "import"),
    ],
)
def test_unknown_models_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_classifier(name)


def test_a_failed_download_names_the_model_and_the_fix(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"'someone/model' \(ConnectionError: no route\).*local copy"):
        load_classifier("someone/model")
