"""ACA on Stable Diffusion 1.4's full-size architecture at 512 px, with RANDOM weights. It downloads nothing.

    python benchmarks/stable_diffusion.py

The images mean nothing, but the arithmetic is real. A GPU runs both presets whole. A CPU runs them cut to two
steps and one iteration. Random weights never let null-text optimisation stop early, so the paper preset's cost
is its upper bound.
"""

from contextlib import contextmanager

import timm
import torch
from architectures import stable_diffusion
from measuring import DEVICE, Flops, hardware, header, measured, passes, row

from aca_lightning import ACA
from aca_lightning.manifolds import load_manifold
from aca_lightning.models import Classifier

NETWORKS = ("UNet2DConditionModel", "Decoder", "Encoder", "Classifier")


def classifier():
    return Classifier(timm.create_model("resnet18"), size=224, mean=0.45, std=0.225).eval()


def presets(manifold):
    return {"ACA()": ACA(manifold=manifold), "ACA.paper()": ACA.paper(manifold=manifold, prompt="a photo")}


def flops_of_whole_runs():
    """The passes that each preset makes on a small pipeline, times the FLOPs of a full-size pass."""
    with torch.device("meta"):
        pipeline, model, text = stable_diffusion(), classifier(), torch.empty(1, 77, 768)
        calls = {
            "UNet2DConditionModel": (lambda x: pipeline.unet(x, torch.zeros(1), text).sample, (4, 64, 64)),
            "Decoder": (pipeline.vae.decoder, (4, 64, 64)),
            "Encoder": (pipeline.vae.encoder, (3, 512, 512)),
            "Classifier": (model, (3, 224, 224)),
        }
        cost = {}
        for name, (call, shape) in calls.items():
            with Flops() as flops:
                output = call(inputs := torch.empty(1, *shape, requires_grad=True))
                cost[name, False] = flops.total
                torch.autograd.grad(output.sum(), inputs)
                cost[name, True] = flops.total
    header("preset", "UNet passes (with backward)", "decoder passes (with backward)", "TFLOP/image")
    for name, attack in presets(load_manifold(stable_diffusion(small=True))).items():
        with passes(*NETWORKS) as counts:
            attack(classifier(), torch.rand(1, 3, 32, 32), [0])
        shown = (f"{counts[n, False] + counts[n, True]} ({counts[n, True]})" for n in NETWORKS[:2])
        row(name, *shown, round(sum(cost[key] * count for key, count in counts.items()) / 1e12, 1))


@contextmanager
def kept_for_backward():
    """Yields a dict of the bytes of every distinct storage that autograd keeps, weights included."""
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        yield storages


def timed_runs():
    manifold, model = load_manifold(stable_diffusion()), classifier().to(DEVICE)
    on_gpu = DEVICE.type == "cuda"
    header("preset", "batch", "s/image", "peak GB", "GB kept for one backward pass")
    for name, attack in presets(manifold).items():
        cut = attack.but(steps=min(2, attack.steps), iterations=1, null_text_iterations=1)
        for count in (1, 8) if on_gpu and name == "ACA()" else (1,):
            images = torch.rand(count, 3, 512, 512, device=DEVICE)
            with measured() as run, kept_for_backward() as storages:  # On a GPU this is the warm-up.
                result = cut(model, images, [0] * count)
            assert result.isfinite().all() and not torch.equal(result, images)
            if on_gpu:
                with measured() as run:
                    attack(model, images, [0] * count)
            kept = sum(storages.values()) / 1e9 if name == "ACA()" else ""
            row(name if on_gpu else f"{name}, cut", count, run.seconds / count, run.peak, kept)


if __name__ == "__main__":
    print(hardware(), "- random weights")
    torch.manual_seed(0)
    flops_of_whole_runs()
    timed_runs()
