"""Real processes: DDP, and runs that are killed."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import STANDARD, VGG, Plain, image_folder, photos, predictions, python, quick, small_net

from aca_lightning.cli import main
from aca_lightning.pixels import quantize
from aca_lightning.runs.folder import RunFolder


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_the_callback_on_two_processes(strategy):
    python(Path(__file__).with_name("ddp_callback.py"), strategy, timeout=400)
    assert torch.load("figures.pt")["aca/clean_acc"] == pytest.approx(0.8)
    images = photos(5)
    labels = predictions(small_net(), images)
    labels[0] = (labels[0] + 1) % 5
    expected = quick()(Plain().double(), images.double(), labels)
    for rank, indices in enumerate(([0, 2, 4], [1, 3, 0])):
        assert torch.equal(quantize(torch.cat(torch.load(f"{strategy}-{rank}.pt"))), expected[indices])


@pytest.fixture
def command(tmp_path, resnet):
    data = image_folder(tmp_path / "data", resnet)
    models = ["--surrogate", STANDARD, "--victims", STANDARD, VGG, "--defenses", "resize-pad(views=2)"]
    # Processes differ in their threads, and so in rounding, which signed steps amplify in anything but float64.
    exact = ["--trainer.accelerator=cpu", "--trainer.precision=64-true"]
    return ["evaluate", "--data", str(data), *models, "--attacks", "aca-fast", "--metrics", *exact]


def test_seven_images_on_two_processes_give_the_single_process_records(command):
    assert main([*command, "--batch-size", "3", "--out", "one"]) == 0
    python("-m", "aca_lightning", *command, "--batch-size", "3", "--out", "two", "--trainer.devices", "2", timeout=400)
    assert RunFolder("two").records().id.nunique() == 7
    assert Path("one/records.csv").read_text() == Path("two/records.csv").read_text()


def test_a_killed_run_resumes_with_the_same_records(command):
    command += ["--batch-size", "1"]
    process = subprocess.Popen([sys.executable, "-m", "aca_lightning", *command, "--out", "killed"])
    while len(list(Path("killed").glob("parts/*.json"))) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    run = RunFolder("killed")
    done = run.done()
    assert 2 <= len(done) < 7
    finished = {path: path.stat().st_mtime_ns for i in done for path in run.path.glob(f"images/*/{i}.png")}

    assert main([*command, "--batch-size", "4", "--out", "killed"]) == 0
    assert main([*command, "--out", "whole"]) == 0
    assert Path("killed/records.csv").read_bytes() == Path("whole/records.csv").read_bytes()
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert run.timings().images.sum() == 7
