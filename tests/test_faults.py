"""A full disk and Ctrl-C lose no finished work, wherever they strike."""

import errno
import os
import random
import signal
from itertools import count
from pathlib import Path

import pytest
from helpers import STANDARD, image_folder

from aca_lightning.cli import main
from aca_lightning.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def _keep_ctrl_c():
    """Lightning ignores it after the first."""
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


def faulty(command, fault, at):
    """Runs `command`, with `fault` in place of the end of its file write number `at`. Returns its status."""
    writes, fsync = count(), os.fsync

    def write(descriptor):
        if next(writes) == at:
            os.ftruncate(descriptor, 10)
            raise fault
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", write)
        try:
            return main(command)
        except SystemExit as stop:
            return stop.code


def contents(folder, *patterns):
    return {path.relative_to(folder): path.read_bytes() for each in patterns for path in Path(folder).glob(each)}


FAULTS = OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()


@pytest.mark.parametrize("seed", range(3))
def test_an_evaluation_with_random_faults_ends_as_one_without(seed, resnet, capsys):
    luck, data = random.Random(seed), image_folder(Path("data"), resnet, 6)
    command = ["generate", "--data", str(data), "--surrogate", STANDARD, "--attacks", "pgd(iterations=2)"]
    command += ["--trainer.accelerator=cpu", "--trainer.precision=64-true"]
    assert main([*command, "--out", "whole"]) == 0
    run, done = RunFolder("run"), set()
    for attempt in range(60):
        options = ["--out", "run", "--batch-size", str(luck.randint(1, 3))]
        if faulty([*command, *options], FAULTS[attempt % 2], luck.randrange(9)) == 0:
            break
        assert attempt % 2 or "No space left on device. Finished work is kept" in capsys.readouterr().err
        assert done <= (done := run.done())
    assert attempt > 1
    files = "records.csv", "labels.csv", "images/*", "sources/*", "**/*.tmp"
    assert contents("run", *files) == contents("whole", *files)
    assert run.timings().images.sum() == 6


@pytest.mark.parametrize("at", range(1, 5))
def test_training_with_a_fault_at_any_write_ends_as_one_without(at, resnet):
    command = ["finetune", "--model", STANDARD, "--data", str(image_folder(Path("data"), resnet, 4))]
    command += ["--attacks", "fgsm", "--trainer.max_epochs=3", "--trainer.accelerator=cpu"]
    assert main([*command, "--out", "whole"]) == 0
    assert faulty([*command, "--out", "run"], FAULTS[at % 2], at) != 0
    assert Path("run/progress.ckpt").exists()
    assert main([*command, "--out", "run"]) == 0
    assert contents("run", "[!.]*") == contents("whole", "[!.]*")


def test_a_truncated_batch_is_named_and_costs_only_itself(resnet, capsys):
    command = ["generate", "--data", str(image_folder(Path("data"), resnet, 4)), "--surrogate", STANDARD]
    command += ["--attacks", "fgsm", "--batch-size", "1", "--out", "run"]
    assert main([*command, "--trainer.limit_test_batches", "3"]) == 0
    os.truncate(part := sorted(Path("run/parts").iterdir())[1], 20)
    assert main(command) == 2
    assert str(part) in capsys.readouterr().err
    part.unlink()
    assert RunFolder("run").done() == {0, 2}
    assert main(command) == 0
    assert RunFolder("run").records().id.tolist() == list("0123")
