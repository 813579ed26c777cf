"""What the benchmarks share: their inputs, and the time, peak memory, FLOPs and network passes of a call."""

import gc
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from aca_lightning.data import PHOTOS
from aca_lightning.data.images import read_image
from aca_lightning.pixels import quantize, resize

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_ATEN = torch.ops.aten
# PyTorch has formulas for its GPU attention kernels only. The CPU's do the same arithmetic.
_SAME_FLOPS = {
    _ATEN._scaled_dot_product_flash_attention_for_cpu: _ATEN._scaled_dot_product_flash_attention,
    _ATEN._scaled_dot_product_flash_attention_for_cpu_backward: _ATEN._scaled_dot_product_flash_attention_backward,
}


def classifier_name(size):
    return str(Path(__file__).parent.parent / "checkpoints/cifar10-standard") if size == 32 else "timm/resnet18.a1_in1k"


def photographs(count, size):
    sources = [read_image(path)[None] for path in sorted(PHOTOS.glob("*.jpg"))]
    crops = [sources[i % 4][..., i // 4 :, i // 4 :] for i in range(count)]
    return quantize(torch.cat([resize(crop, size, "bicubic") for crop in crops]))


def hardware():
    cpu = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
    return f"{torch.cuda.get_device_name() if DEVICE.type == 'cuda' else cpu}, torch {torch.__version__}"


@contextmanager
def measured():
    """Yields an object that gets `seconds` and `peak`: GB on the GPU, or else the process's resident GB."""
    result, process, done = SimpleNamespace(peak=0), psutil.Process(), threading.Event()

    def watch():
        while True:
            result.peak = max(result.peak, process.memory_info().rss / 1e9)
            if done.wait(0.02):
                return

    gc.collect()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    start = time.perf_counter()
    yield result
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    result.seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    if DEVICE.type == "cuda":
        result.peak = torch.cuda.max_memory_allocated() / 1e9


class Flops(TorchDispatchMode):
    """PyTorch's FLOP formulas, without `FlopCounterMode`'s module tracker, which refuses `autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, packet = kwargs or {}, func.overloadpacket
        output = func(*args, **kwargs)
        if formula := flop_registry.get(_SAME_FLOPS.get(packet, packet)):
            self.total += formula(*args, **kwargs, out_val=output)
        return output


@contextmanager
def passes(*class_names):
    """Counts images through modules of these classes, by (class name, whether a backward pass follows)."""
    counts = Counter()

    def count(module, inputs, output):
        if type(module).__name__ in class_names:
            tensor = getattr(output, "sample", output)
            counts[type(module).__name__, tensor.requires_grad] += len(tensor)

    with register_module_forward_hook(count):
        yield counts


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
