"""Reading and writing image files."""

from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from aca_lightning.errors import InputError
from aca_lightning.files import replacing
from aca_lightning.pixels import to_uint8

EXTENSIONS = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
    | {".dcm", ".heic", ".heif", ".jp2", ".jxl"}  # Pillow may lack these. Then they are refused, not passed over.
)
MOST_PIXELS = 80_000_000


def from_pil(image: Image.Image) -> Tensor:
    """[0, 1] RGB CHW pixels, as a viewer shows them: upright, and on white where transparent."""
    if image.width * image.height > MOST_PIXELS:  # known from the header, before any pixel is decoded
        raise ValueError(f"{image.width} x {image.height} px is past the limit of {MOST_PIXELS // 10**6} megapixels")
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion clips to white
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).float().div_(255)


def to_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(to_uint8(image).permute(1, 2, 0).cpu().numpy())


def read_image(file: Path | BytesIO, name: object = None) -> Tensor:
    try:
        with Image.open(file) as image:
            return from_pil(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        huge = isinstance(error, Image.DecompressionBombError)  # Pillow's own limit is above ours.
        cause = f"it is past the limit of {MOST_PIXELS // 10**6} megapixels" if huge else error
        raise InputError(f"Cannot read the image {name or file}: {cause}. Replace, convert or remove it.") from error


def write_png(path: Path, image: Tensor) -> None:
    with replacing(path) as scratch:
        to_pil(image).save(scratch, "PNG", compress_level=1)
