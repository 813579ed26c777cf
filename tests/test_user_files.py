"""Files as users have them: each gives the clean result, or a message that names the file and the cause."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import STANDARD, photos, python, trainer
from PIL import Image

from aca_lightning import InputError, TransferEvaluation
from aca_lightning.cli import main
from aca_lightning.data import DataSource
from aca_lightning.data.images import read_image, to_pil, write_png
from aca_lightning.data.label_files import MOST_BYTES, MOST_LINES
from aca_lightning.pixels import quantize


def entries(folder, **options):
    return [(entry.id, entry.label) for entry in DataSource(str(folder), **options).open().entries]


def write(*names):
    for name, image in zip(names, photos(len(names), 8), strict=True):
        write_png(Path(name), image)


@pytest.mark.parametrize(
    ("colours", "mode", "name"),
    [
        ("grey", "L", "a.png"),
        ("grey", "LA", "a.png"),
        ("grey", "I;16", "a.png"),
        ("grey", "I;16", "a.tif"),
        ("few", "P", "a.png"),
        ("few", "P", "a.gif"),
        ("all", "RGBA", "a.png"),
        ("all", "CMYK", "a.TIFF"),
        ("all", "RGB", "a.WebP"),
        ("all", "RGB", "a.BMP"),
    ],
)
def test_every_way_to_store_a_picture_gives_its_pixels(colours, mode, name):
    picture = to_pil(photos(1, (12, 20))[0])
    picture = {"grey": picture.convert("L"), "few": picture.quantize(16), "all": picture}[colours]
    picture.convert("RGB").save("clean.png")
    stored = Image.fromarray(np.asarray(picture).astype(np.uint16) * 257) if mode == "I;16" else picture.convert(mode)
    Path("data").mkdir()
    stored.save(Path("data", name), lossless=True)
    assert torch.equal(DataSource("data").open()[0][0], read_image(Path("clean.png")))


def test_a_cmyk_jpeg_is_not_inverted():
    to_pil(image := photos(1)[0]).convert("CMYK").save("a.jpg", quality=100)
    assert (read_image(Path("a.jpg")) - image).abs().max() < 0.02


def test_an_untidy_folder_is_evaluated_whole():
    sizes = {"cat/猫 1.PNG": 32, "dog/猫 1.PNG": (20, 48), "cat/b.png": 40, "dog/b.png": 32}
    for index, (name, size) in enumerate(sizes.items()):
        write_png(Path("data", name), photos(4, size)[index])
    for stray in (".DS_Store", "cat/._b.png", "dog/Thumbs.db", "notes.txt", "__MACOSX/cat/b.png"):
        Path("data", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("data", stray).write_bytes(b"\0\5\26\7")
    module = TransferEvaluation("data", attacks="fgsm", surrogates=STANDARD, metrics=[], out="run", allow_chance=True)
    trainer().test(module)
    records = module.run.records()
    assert dict(zip(records.id, records.label, strict=True)) == {n[:-4]: 3 if "cat" in n else 5 for n in sizes}
    for row in records.itertuples():
        (source,) = Path("data").glob(f"{row.id}.*")
        assert 0 < (read_image(module.run.file(row.image)) - read_image(source)).abs().max() <= 8.001 / 255


@pytest.mark.parametrize("fault", ["empty", "cut", "text", "link", "heic"])
def test_an_unreadable_image_stops_the_run_and_is_named(fault, capsys):
    write("data/a.png")
    path = Path("data/b.heic" if fault == "heic" else "data/b.jpg")
    to_pil(photos(1, 64)[0]).save("whole.jpg")
    if fault == "link":
        path.symlink_to("gone.jpg")
    else:
        path.write_bytes({"empty": b"", "cut": Path("whole.jpg").read_bytes()[:-300]}.get(fault, b"<html>404</html>"))
    assert main(["generate", "--data", "data", "--surrogate", STANDARD, "--attacks", "fgsm", "--out", "run"]) == 2
    assert f"Cannot read the image {path}" in capsys.readouterr().err
    assert not Path("run").exists()


def test_names_that_would_hide_or_repeat_images_are_refused():
    write("loop/cat/a.png", "accents/\u00e9.png", "accents/e\u0301.png", os.fsdecode(b"bytes/caf\xe9.png"))
    Path("loop/cat/again").symlink_to("..")
    for folder, message in {
        "loop": "links back",
        "accents": "accents are stored",
        "bytes": "not valid Unicode",
    }.items():
        with pytest.raises(InputError, match=message):
            entries(folder)


def test_a_blank_line_never_shifts_the_labels_after_it():
    write("data/1.png", "data/2.png", "data/3.png")
    Path("labels.txt").write_text("5\n\n7\n")
    with pytest.raises(InputError, match="line 2: is this blank line a missing label"):
        entries("data", labels="labels.txt")
    Path("labels.txt").write_text("5\n\n6\n\n7\n\n")
    assert entries("data", labels="labels.txt") == [("1", 4), ("2", 5), ("3", 6)]


def test_yaml_from_windows(capsys):
    text = "\ufeff# mine\r\nmodel: a\r\nout: café\r\n\r\nlearning_rate: 1e-3\r\ntrainer:\r\n  max_epochs: 2\r\n"
    Path("mine.yaml").write_bytes(text.encode())
    with pytest.raises(SystemExit, match="0"):
        main(["finetune", "--config", "mine.yaml", "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["out"], config["learning_rate"], config["trainer"]["max_epochs"]) == ("café", 0.001, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"limit: 1\nseed: 2\nlimit: 3\n", "mine.yaml, line 3: 'limit' is set twice"),
        (b"trainer:\n  devices: 1\n  devices: 2\n", "line 3: 'devices' is set twice"),
        ("limit: 1".encode("utf-16"), "Cannot read mine.yaml as UTF-8"),
        (b"trainer:\n\tdevices: 1\n", "line 2"),
        (b"limmit: 1\n", "limmit"),
    ],
)
def test_faulty_yaml_is_explained(content, message, capsys):
    Path("mine.yaml").write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(main(["evaluate", "--config=mine.yaml"]))
    assert message in capsys.readouterr().err


def test_files_past_the_limits_are_refused_within_a_memory_cap():
    write("data/a.png")
    for name, side in (("large.png", 9000), ("vast.png", 200_000)):  # A small file whose header claims that size.
        content = bytearray(Path("data/a.png").read_bytes())
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        Path(name).write_bytes(content)
    with Path("long.csv").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    Path("many.txt").write_text("1\n" * (5 * MOST_LINES))
    code = """
import resource
from pathlib import Path
from aca_lightning import InputError
from aca_lightning.data.images import read_image
from aca_lightning.data.label_files import read_label_file
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for path in map(Path, ("large.png", "vast.png", "long.csv", "many.txt")):
    try:
        read_image(path) if path.suffix == ".png" else read_label_file(path, None, None)
    except InputError as error:
        print(path.name in str(error) and "past the limit" in str(error))
"""
    assert python("-c", code).split() == ["True"] * 4


def test_a_large_photograph_has_torchmetrics_ssim():
    from torchmetrics.functional.image import structural_similarity_index_measure

    from aca_lightning.metrics.fidelity import ssim

    source = photos(1, (900, 700))
    result = quantize(source + torch.linspace(0, 0.1, 900)[:, None] * torch.randn_like(source))
    expected = structural_similarity_index_measure(result, source, data_range=1.0)
    assert ssim(result, source).item() == pytest.approx(expected.item(), abs=1e-4)


def test_our_checkpoints_are_never_looked_for_on_the_hub(capsys):
    assert main(["evaluate", "--surrogate", "checkpoints/cifar10-aca", "--attacks", "fgsm", "--metrics"]) == 2
    assert "in a clone of the repository" in capsys.readouterr().err
