import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import STANDARD, VGG, image_folder, photos, predictions, quick, small_net, trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from aca_lightning import DefenseBenchmark, InputError, TransferEvaluation, create_attack, load_classifier
from aca_lightning.data import DataSource
from aca_lightning.data.images import read_image, write_png
from aca_lightning.metrics.fidelity import psnr
from aca_lightning.runs.folder import RunFolder


@pytest.fixture
def data(tmp_path, resnet):
    return image_folder(tmp_path / "data", resnet, 5)


def build(data, kind=TransferEvaluation, **settings):
    defaults = {"attacks": "fgsm", "surrogates": {"a": STANDARD}, "victims": {"a": STANDARD, "b": VGG}}
    return kind(data, **{**defaults, "out": "run", "metrics": [], "batch_size": 2, **settings})


def evaluate(data, kind=TransferEvaluation, options=None, **settings):
    trainer(**options or {}).test(module := build(data, kind, **settings), verbose=False)
    return module.run


def test_the_records_describe_the_saved_pictures(data):
    run = evaluate(data, attacks={"aca": quick(), "fgsm": "fgsm"}, surrogates={"a": STANDARD, "both": [STANDARD, VGG]})
    records, victims = run.records(), {"a": load_classifier(STANDARD), "b": load_classifier(VGG)}
    assert len(records) == 5 * 2 * 2 * 2
    for row in records.itertuples():
        source, result = read_image(data / "images" / f"{row.id}.png")[None], read_image(run.path / row.image)[None]
        assert row.clean_prediction == predictions(victims[row.victim], source)
        assert row.prediction == predictions(victims[row.victim], result)
        assert row.psnr == pytest.approx(psnr(result, source).item(), abs=1e-4)
        assert row.white_box == (row.victim == "a" or row.surrogate == "both")
    assert {"config.yaml", "records.csv", "results.json", "report.html", "images"} <= {
        p.name for p in run.path.iterdir()
    }


def test_each_batch_is_attacked_once_however_many_judge_it(data):
    sizes = []
    evaluate(data, DefenseBenchmark, defenses="jpeg", attacks=lambda model, x, y: sizes.append(len(x)) or x)
    assert sizes == [2, 2, 1]


def test_the_surrogate_is_recognised_under_another_name(data):
    run = evaluate(data, victims={"alias": load_classifier(STANDARD), "b": VGG})
    assert json.loads((run.path / "results.json").read_text())["black_box"][0]["victims"] == ["b"]


def test_mixed_sizes_without_labels(tmp_path, resnet):
    for i, size in enumerate([32, (40, 70), 32]):
        write_png(tmp_path / "loose" / f"{i}.png", photos(3, size)[i])
    trainer().validate(module := build(tmp_path / "loose", batch_size=8), verbose=False)
    records = module.run.records()
    assert list(records.id.unique()) == ["0", "1", "2"]
    assert (records.label == records.clean_prediction)[records.victim == "a"].all()
    assert "predictions of a stand in" in Path("run/report.html").read_text()


def test_targets_come_from_the_file_or_are_drawn(data):
    table = pd.read_csv(data / "labels.csv")
    drawn = evaluate(data, targeted=True, attacks="pgd").records()
    assert ((drawn.target != drawn.label) & drawn.target.between(0, 9)).all()
    table.assign(targeted_label=(table.label + 1) % 10).to_csv(data / "labels.csv", index=False)
    given = evaluate(data, targeted=True, attacks="pgd", out="given").records().query("victim == 'a'")
    assert (given.target == (given.label + 1) % 10).all()
    assert (given.prediction == given.target).mean() >= 0.8


def test_controls_and_adaptive_attacks(data):
    settings = {"attacks": {"aca": quick()}, "victims": {"b": VGG}, "controls": True, "adaptive": True}
    records = evaluate(data, DefenseBenchmark, defenses=["bit-reduction", "nips-r3-local"], **settings).records()
    controls = {f"aca: {name}" for name in ("reconstruction", "random-direction", "no-denoiser")}
    assert set(records[records.control].attack) == controls
    adaptive = records[records.attack == "aca (adaptive)"]
    assert (len(adaptive), adaptive.image.nunique(), adaptive.white_box.all()) == (15, 15, True)
    assert set(records[records.substitute].defense) == {"nips-r3-local"}
    assert "nips-r3-local (substitute)" in Path("run/report.html").read_text()


def test_saved_runs_are_scored_without_attacking(data):
    first = evaluate(data, attacks=["fgsm", "pgd"])
    second = evaluate(None, attacks=None, surrogates=None, saved="run", out="again")
    assert second.records().drop(columns="image").equals(first.records().drop(columns="image"))
    assert second.timings().empty


def test_another_tools_images_at_another_size(data, tmp_path):
    for i, image in enumerate(photos(5, 48)):
        write_png(tmp_path / "theirs" / f"{i}.png", 1 - image if i == 0 else image)
    records = evaluate(data, attacks=None, surrogates=None, saved={"theirs": "theirs"}).records()
    assert records.query("id == '0'").psnr.max() < 15 < records.query("id != '0'").psnr.min()
    assert not records.white_box.any()
    (tmp_path / "theirs" / "3.png").unlink()
    with pytest.raises(InputError, match="no saved image for 1 of the 5 sources, such as '3'"):
        build(data, attacks=None, saved="theirs", out="other")


def test_an_interrupted_run_resumes_in_the_same_process(data):
    calls, fgsm = [], create_attack("fgsm")

    def flaky(model, images, labels):
        calls.append(len(images))
        if len(calls) == 2:
            raise OSError("disk full")
        return fgsm(model, images, labels)

    with pytest.raises(OSError, match="disk full") as kept_alive:
        evaluate(data, attacks=flaky)
    resumed = evaluate(data, attacks=flaky).records()
    assert (calls, kept_alive.type) == ([2, 2, 2, 1], OSError)
    assert resumed.equals(evaluate(data, attacks=flaky).records())
    assert len(calls) == 4
    assert resumed.equals(evaluate(data, attacks=flaky, out="whole").records())


@pytest.mark.parametrize(
    "change",
    [
        {"attacks": {"fgsm": "fgsm(radius=0.01)"}},
        {"victims": {"a": STANDARD, "b": STANDARD}},
        {"surrogates": {"a": f"{STANDARD}(std=0.3)"}},
        {"seed": 1},
        {"targeted": True},
        {"options": {"precision": "bf16-mixed"}},
        "pixels",
    ],
)
def test_a_folder_with_another_configuration_is_refused_untouched(data, change):
    evaluate(data, options={"limit_test_batches": 1})
    before = {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}
    if change == "pixels":
        write_png(data / "images" / "4.png", photos(1)[0])
    with pytest.raises(InputError, match="different configuration"):
        evaluate(data, **{} if change == "pixels" else change)
    assert before == {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}


def test_other_folders_and_folders_in_use_are_refused(data):
    with pytest.raises(InputError, match="not a run folder"):
        build(data, out=data)
    (other := RunFolder("run")).claim({}, {}, {})
    with pytest.raises(InputError, match="Another run is writing"):
        evaluate(data)
    other.lock.release()


def test_a_run_inside_the_data_never_becomes_data(tmp_path):
    for i, image in enumerate(photos(2)):
        write_png(tmp_path / "loose" / f"{i}.png", image)
    evaluate(tmp_path / "loose", out="loose/run")
    assert len(DataSource("loose").open()) == 2


def test_a_wrong_label_base_stops_the_run_and_names_the_option(tmp_path, resnet):
    data = image_folder(tmp_path / "ones", resnet, base=1)
    (data / "labels.csv").write_text((data / "labels.csv").read_text().replace(",10", ",9"))
    with pytest.raises(InputError, match="labels count from 1: pass --label-base 1"):
        evaluate(data)
    assert not Path("run").exists()
    assert evaluate(DataSource(str(data), label_base=1)).finished


def test_near_chance_accuracy_stops_the_run_unless_it_is_intended(data):
    blind = small_net(classes=10)
    blind[-1].bias.data[7] = 99
    with pytest.raises(InputError, match=r"blind gets 0 of 5 .* --allow-chance"):
        evaluate(data, victims={"blind": blind})
    assert evaluate(data, victims={"blind": blind}, allow_chance=True).finished


def test_models_must_share_their_classes_and_loaders_are_refused(data):
    with pytest.raises(InputError, match="10 classes but five has 5"):
        build(data, victims={"five": small_net()})
    with pytest.raises(InputError, match="reads its own data"):
        trainer().test(build(data), DataLoader(photos()))


def test_models_with_the_same_classes_in_another_order_are_refused(data, resnet):
    shuffled = load_classifier(VGG, class_names=resnet.class_names[::-1])
    with pytest.raises(InputError, match="another order"):
        build(data, victims={"shuffled": shuffled})


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
def test_half_precision_trainers_keep_exact_pixels_and_the_floor(data, precision):
    run = evaluate(
        data, DefenseBenchmark, {"precision": precision}, attacks=quick(), defenses=["jpeg", "nips-r3-local"]
    )
    for row in run.records().itertuples():
        source, result = read_image(data / "images" / f"{row.id}.png")[None], read_image(run.path / row.image)[None]
        assert 30 <= row.psnr == pytest.approx(psnr(result, source).item(), abs=1e-4)


def test_figures_and_pictures_reach_the_loggers(data):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    loggers = [TensorBoardLogger("board"), CSVLogger("csv")]
    records = evaluate(data, options={"logger": loggers}).records().query("victim == 'b'")
    events = EventAccumulator(loggers[0].log_dir).Reload()
    logged = events.Scalars("results/fgsm/a/b/none/asr")[0].value
    assert logged == pytest.approx((records.prediction != records.label).mean())
    assert events.Tags()["images"] == ["gallery"]
    assert Path(loggers[1].log_dir, "gallery.png").exists()


def test_a_stored_run_of_format_1_still_opens(tmp_path):
    from aca_lightning.report import write_reports

    stored = Path(shutil.copytree(Path(__file__).parent / "stored" / "run-v1", tmp_path / "stored"))
    expected = json.loads((stored / "results.json").read_text())
    assert write_reports(RunFolder(stored))["results"] == expected["results"]
    assert torch.equal(read_image(stored / "sources" / "0.png"), photos(1)[0])


def brighter(amount):
    return lambda images: (images + amount).clamp(0, 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"defenses": {"d": brighter(0.1)}}, {"defenses": {"d": brighter(0.2)}}),
        ({"defenses": v2.GaussianBlur(3, 1)}, {"defenses": v2.GaussianBlur(5, 1)}),
        ({"defenses": "jpeg", "eot_samples": 1}, {"defenses": "jpeg", "eot_samples": 2}),
    ],
)
def test_settings_inside_functions_and_modules_identify_a_run(data, first, second):
    evaluate(data, DefenseBenchmark, {"limit_test_batches": 1}, **first)
    with pytest.raises(InputError, match="different configuration"):
        evaluate(data, DefenseBenchmark, **second)


def test_white_box_means_the_same_weights(data):
    standard, vgg = load_classifier(STANDARD), load_classifier(VGG)
    victims = {"resized": f"{STANDARD}(size=33)", "same": lambda x: standard(x), "other": lambda x: vgg(x)}
    records = evaluate(data, victims=victims).records()
    assert set(records[records.white_box].victim) == {"resized", "same"}
    assert (
        evaluate(data, attacks=None, saved=next(Path("run/images").iterdir()), out="two").records().white_box.mean()
        == 0.5
    )


def test_a_saved_run_brings_its_targets_and_stand_in_labels_and_checks_its_sources(data, tmp_path):
    first = evaluate(DataSource(str(data), labels="none"), targeted=True, seed=3).records()
    second = evaluate(None, attacks=None, surrogates=None, victims={"b": VGG}, saved="run/", out="again").records()
    columns = ["id", "attack", "label", "target", "prediction"]
    assert second[columns].equals(first.query("victim == 'b'")[columns].reset_index(drop=True))
    write_png(data / "images" / "2.png", photos(1)[0])
    with pytest.raises(InputError, match="was not made from this source"):
        build(None, attacks=None, saved="run", out="third")


def test_a_module_as_a_defence_runs_in_evaluation_mode(data):
    evaluate(data, DefenseBenchmark, defenses=(norm := torch.nn.BatchNorm2d(3)))
    assert (norm.training, norm.num_batches_tracked) == (True, 0)


def test_a_defence_with_other_classes_is_refused(data):
    with pytest.raises(InputError, match="the defence r3 has 5"):
        build(data, DefenseBenchmark, defenses=f"r3=nips-r3(models={['helpers:small_net'] * 4})")
