import datasets
import numpy as np
import pytest
import torch
from helpers import photos
from PIL import Image

from aca_lightning import InputError
from aca_lightning.data import NO_LABEL, Classes, DataSource, open_images
from aca_lightning.data.classes import imagenet_classes
from aca_lightning.data.images import read_image, to_pil, write_png

IMAGENET = Classes(1000, list(imagenet_classes().values()))


def folder_of(root, *names):
    for name, image in zip(names, photos(len(names), 8), strict=True):
        write_png(root / name, image)
    return root


def read(root, classes=IMAGENET, **options):
    return [(e.id, e.label, e.target) for e in DataSource(str(root), **options).open(classes).entries]


@pytest.mark.parametrize(
    ("name", "text", "targets"),
    [
        ("images.csv", "ImageId,URL,TrueLabel,TargetClass\n1,u,306,1000\n2,u,1,7\n", (999, 6)),
        ("dev_dataset.csv", "ImageId,TrueLabel,TargetClass\n1,306,1000\n2,1,7\n", (999, 6)),
        ("labels.csv", "filename,label,targeted_label\n1.png,305,999\n2.png,0,6\n", (999, 6)),
        ("val_rs.csv", "filename,label\n1.JPEG,306\n2.JPEG,1\n", (NO_LABEL, NO_LABEL)),
        ("labels.txt", "306\n1\n", (NO_LABEL, NO_LABEL)),
        ("labels.txt", "3.060000e+02\n1.000000e+00\n", (NO_LABEL, NO_LABEL)),
        ("mine.csv", "\ufeffMy data;\r\n File Name ; LABEL\r\n;\r\n1.png;305.0\r\n2.png;0,0\r\n\r\n", (NO_LABEL,) * 2),
        ("names.csv", "filename,label\n1.png,dung beetle\n2.png,n01440764\n", (NO_LABEL, NO_LABEL)),
    ],
)
def test_label_files(tmp_path, name, text, targets):
    (folder_of(tmp_path, "images/1.png", "images/2.png") / name).write_bytes(text.encode())
    assert read(tmp_path) == [("1", 305, targets[0]), ("2", 0, targets[1])]


def test_line_ten_belongs_to_image_ten(tmp_path):
    folder_of(tmp_path, *(f"{i}.png" for i in range(1, 12)))
    (tmp_path / "labels.txt").write_text("\n".join(str(100 + i) for i in range(1, 12)))
    assert read(tmp_path) == [(str(i), 99 + i, NO_LABEL) for i in range(1, 12)]
    assert read(tmp_path, label_base=0, offset=9, limit=1) == [("10", 110, NO_LABEL)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.png,1\nb.png,1000", "line 3.*--label-base 1"),
        ("a.png,1\nb.png,2\nc.png,3", "line 4: there is no image 'c.png'"),
        ("a.png,1\nb.png,2\na.png,3", "line 4: 'a.png' is listed twice"),
        ("a.png,1", "no row for 1 of the images"),
        ("a.png,1\nb.png,", "line 3: the label '' is not a whole number"),
        ("a.png,1\nb.png,2.5", "not a whole number"),
        ("a.png,1\n../b.png,2", "there is no image"),
    ],
)
def test_faulty_label_files_are_explained(tmp_path, rows, message):
    (folder_of(tmp_path, "a.png", "b.png") / "labels.csv").write_text("filename,label\n" + rows)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_class_folders_get_the_models_own_indices_and_are_interleaved(tmp_path):
    folder_of(tmp_path, "n03888257/a.png", "n03888257/b.png", "Golf_Ball/a.png", "tench/a.png", ".hidden/x.png")
    (tmp_path / "tench" / "._a.png").write_text("resource fork")
    expected = [("Golf_Ball/a", 574), ("n03888257/a", 701), ("tench/a", 0), ("n03888257/b", 701)]
    assert [entry[:2] for entry in read(tmp_path)] == expected


@pytest.mark.parametrize(("name", "message"), [("crane", "could mean any"), ("holiday", "is not one of the classes")])
def test_unclear_class_folders_are_refused(tmp_path, name, message):
    folder_of(tmp_path, f"{name}/a.png", "tench/a.png")
    with pytest.raises(InputError, match=message):
        read(tmp_path)
    assert {label for _, label, _ in read(tmp_path, labels="none")} == {NO_LABEL}


def test_equal_stems_stay_apart(tmp_path):
    assert [entry[0] for entry in read(folder_of(tmp_path, "a.png", "a.JPG", "é 1.png"))] == ["a.JPG", "a.png", "é 1"]


@pytest.mark.parametrize("how", ["parquet", "save_to_disk"])
def test_hugging_face_folders(tmp_path, how):
    images = photos(3, 8)
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])})
    table = datasets.Dataset.from_dict({"img": list(map(to_pil, images)), "label": [1, 0, 1]}, features)
    splits = datasets.DatasetDict(train=table.select([0]), test=table)
    if how == "parquet":
        for split, rows in splits.items():
            rows.to_parquet(tmp_path / "set" / f"{split}-00000-of-00001.parquet")
    else:
        splits.save_to_disk(tmp_path / "set")
    opened = DataSource(str(tmp_path / "set")).open(Classes(3, ["bird", "cat", "dog"]))
    assert [opened[i][1] for i in range(3)] == [1, 2, 1]
    assert torch.equal(opened[2][0], images[2])
    assert len(DataSource(str(tmp_path / "set"), split="train").open()) == 1
    assert [entry.id for entry in open_images(tmp_path / "set", training=True).entries] == ["train-0"]


def test_a_torch_dataset():
    images = photos(2, 8)
    opened = open_images([(to_pil(images[0]), 3), (images[1], torch.tensor(4))])
    assert [opened[i][1] for i in (0, 1)] == [3, 4]
    assert torch.equal(torch.stack([opened[0][0], opened[1][0]]), images)


def test_images_read_as_a_viewer_shows_them(tmp_path):
    image = photos(1, (6, 10))[0]
    exif = Image.Exif()
    exif[274] = 6
    to_pil(image).rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    assert torch.equal(read_image(tmp_path / "turned.png"), image)
    Image.fromarray(np.full((2, 2), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    assert torch.equal(read_image(tmp_path / "deep.png"), torch.full((3, 2, 2), 128) / 255)
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").eq(1).all()


def test_a_corrupt_image_is_named_before_any_work(tmp_path):
    path = folder_of(tmp_path, "a.png", "b.png") / "b.png"
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=r"Cannot read the image .*b\.png"):
        open_images(tmp_path).fingerprint()


def test_split_folders_with_classes_numbered_from_one(tmp_path):
    folder_of(tmp_path, "train/1/a.png", "val/1/b.png", "val/10/c.png")
    assert read(tmp_path, label_base=1) == [("1/b", 0, NO_LABEL), ("10/c", 9, NO_LABEL)]
    assert [entry.id for entry in open_images(tmp_path, training=True).entries] == ["1/a"]


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("Train", "Test"), ("Training", "Testing")])
def test_splits_are_never_taken_for_classes(tmp_path, train, test):
    folder_of(tmp_path, f"{train}/bus/a.png", f"{train}/train/b.png", f"{test}/bus/c.png", "__MACOSX/d.png", "x/e.png")
    assert open_images(tmp_path, training=True).class_names == ["bus", "train"]
    assert [entry.id for entry in open_images(tmp_path).entries] == ["bus/c"]


def test_class_names_in_a_label_file_define_the_classes_for_training(tmp_path):
    (folder_of(tmp_path, "a.png", "b.png") / "labels.csv").write_text("filename,label\na.png,dog\nb.png,cat")
    images = open_images(tmp_path, training=True)
    assert ([entry.label for entry in images.entries], images.class_names) == ([1, 0], ["cat", "dog"])
