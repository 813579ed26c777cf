"""The `aca` command. It only reads options; the work is in `modules` and `report`."""

import errno
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from jsonargparse import ActionYesNo, ArgumentParser, Namespace

from aca_lightning.errors import InputError, unknown_name

_SPEC = "as [LABEL=]NAME[(setting=value, ...)]"
_STORAGE_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG
_TRAINER = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False}


def _flag(parser: ArgumentParser, name: str, text: str) -> None:
    parser.add_argument(f"--{name}", action=ActionYesNo(no_prefix="no_"), nargs="?", default=False, help=text)


def _names(parser: ArgumentParser, name: str, text: str, default: Any = None) -> None:
    parser.add_argument(f"--{name}", type=str, nargs="*", default=default, metavar="NAME", help=text)


def _add_data(parser: ArgumentParser) -> None:
    from aca_lightning.data import DataSource

    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_class_arguments(DataSource, as_group=False)


def _add_trainer(parser: ArgumentParser) -> None:
    from lightning import Trainer

    parser.add_argument("--seed", type=int, default=0, help="Fixes all random draws.")
    parser.add_class_arguments(Trainer, "trainer")
    parser.set_defaults({f"trainer.{name}": value for name, value in _TRAINER.items()})


def _add_attacking(parser: ArgumentParser) -> None:
    from aca_lightning.attacks import list_attacks

    _add_data(parser)
    _names(parser, "surrogate", f"Models to attack, {_SPEC}. A+B is an ensemble. Default: a ResNet-18.")
    _names(parser, "attacks", f"Attacks, {_SPEC}: {', '.join(list_attacks())}, or LIBRARY/NAME. Default: aca.")
    _flag(parser, "targeted", "Aim at the label file's targets, or else at a random other class.")
    _flag(parser, "allow_chance", "Go on although a model is near chance on the clean images.")
    parser.add_argument("--batch_size", type=int, default=8, help="Images per step and process.")
    parser.add_argument("--workers", type=int, default=0, help="Processes that read images.")


def _split(parser: ArgumentParser, options: Namespace) -> tuple[Any, Any, dict[str, Any]]:
    """The trainer, the data, and the remaining options."""
    from lightning import Trainer
    from lightning.pytorch.utilities.exceptions import MisconfigurationException

    from aca_lightning.data import DataSource

    try:
        rest = parser.instantiate(options).as_dict()
    except (MisconfigurationException, ValueError, ImportError) as error:
        raise InputError(f"Check the --trainer options: {error}") from error
    rest.pop("config", None)
    trainer: Trainer = rest.pop("trainer")
    return trainer, DataSource(**{field.name: rest.pop(field.name) for field in fields(DataSource)}), rest


def _test(module_class: Any, parser: ArgumentParser, arguments: Sequence[str]) -> None:
    import yaml

    from aca_lightning.report import Report

    _add_trainer(parser)
    options = parser.parse_args(arguments)
    config = yaml.safe_load(parser.dump(options, skip_default=True))
    trainer, data, rest = _split(parser, options)
    module = module_class(data, surrogates=rest.pop("surrogate"), **rest)
    module.config = config
    trainer.test(module, verbose=False)
    if trainer.is_global_zero and module.results is not None:
        Report([module.run]).show()
        print(f"Report: {module.run.path / 'report.html'}")


def _evaluate(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Attack images, score the results on victims and defences, and write a report."""
    from aca_lightning.defenses import list_defenses
    from aca_lightning.modules.defense import DefenseBenchmark

    _add_attacking(parser)
    _names(parser, "victims", "Models to score. Default: the surrogate, and with the default one three more.")
    _names(parser, "defenses", f"Defences, {_SPEC}: {', '.join(list_defenses())}.", [])
    _flag(parser, "adaptive", "Also attack each defended victim itself, with BPDA and EOT.")
    parser.add_argument("--eot_samples", type=int | None, help="Runs of a random defence per adaptive gradient.")
    _names(parser, "saved", "Folders of adversarial images to score without attacking, as [LABEL=]DIR.", [])
    _flag(parser, "controls", "Add ACA's reconstruction, random-direction and no-denoiser controls.")
    scores = "dinov2, lpips, nima-ava, hyperiqa, musiq-ava, musiq-koniq, tres"
    _names(parser, "metrics", f"Scores beside PSNR and SSIM: {scores}; or none at all.", ["dinov2"])
    parser.add_argument("--out", type=str | None, help="The run folder. Default: one under runs/.")
    _test(DefenseBenchmark, parser, arguments)


def _generate(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Write adversarial PNGs and a label file."""
    from aca_lightning.modules.generate import Generation

    _add_attacking(parser)
    parser.add_argument("--out", type=str, required=True, help="A new folder, or one to resume.")
    _test(Generation, parser, arguments)


def _fit(module_class: Any, parser: ArgumentParser, arguments: Sequence[str], listed: Sequence[str] = ()) -> None:
    """`listed` are the module's arguments that the `parser` has already."""
    from lightning import seed_everything

    _add_data(parser)
    parser.add_class_arguments(module_class, skip={"data", "seed", *listed}, as_group=False)
    _add_trainer(parser)
    options = parser.parse_args(arguments)
    if options.trainer.max_epochs is None and options.trainer.max_steps == -1:
        options.trainer.max_epochs = 10
    trainer, data, rest = _split(parser, options)
    if data.data is None:
        raise InputError("Name the training images with --data.")
    seed_everything(rest["seed"], verbose=False)
    module = module_class(data=data, **rest)
    trainer.fit(module, ckpt_path=module.progress, weights_only=True)
    if trainer.is_global_zero:
        print(f"Checkpoint: {rest['out']}")


def _finetune(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Train a classifier to survive attacks. Repeat the command to resume it."""
    from aca_lightning.modules.finetune import TRAINING_ATTACK, FineTuning

    parser.add_argument("--model", type=str, required=True, help="A classifier, or cifar/NAME to start from scratch.")
    _names(parser, "attacks", f"Each image gets one of these, {_SPEC}. Default: {TRAINING_ATTACK}.")
    _names(parser, "validation_attack", "Accuracy under it chooses the checkpoint. Default: the training attacks.")
    _fit(FineTuning, parser, arguments, listed=("model", "attacks", "validation_attack"))


def _train_hgd(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Train the denoiser of the defence hgd-local."""
    from aca_lightning.modules.hgd import HGDTraining

    _fit(HGDTraining, parser, arguments)


def _train_colouriser(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Train the colouriser of the attack cadv-local."""
    from aca_lightning.modules.colouriser import ColouriserTraining

    _fit(ColouriserTraining, parser, arguments)


def _distill(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Distil a pixel diffusion model into a small denoiser for ACA.fast()."""
    from aca_lightning.modules.distill import Distillation

    _fit(Distillation, parser, arguments)


def _report(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Show the tables of one run, or compare several."""
    from aca_lightning.report import Report
    from aca_lightning.runs.folder import RunFolder

    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_argument("runs", type=str, nargs="*", metavar="RUN", help="Finished run folders.")
    parser.add_argument("--out", type=str | None, help="The page. Default: in the run, or comparison.html.")
    options = parser.parse_args(arguments)
    if not options.runs:
        raise InputError("Name at least one run folder.")
    runs = [RunFolder(path) for path in options.runs]
    report = Report(runs)
    page = Path(options.out or (runs[0].path / "report.html" if len(runs) == 1 else "comparison.html"))
    page = page if page.suffix == ".html" else page / "report.html"
    report.write(page)
    report.show()
    print(f"Report: {page}")


_COMMANDS: dict[str, Callable[[ArgumentParser, Sequence[str]], None]] = {
    "evaluate": _evaluate,
    "generate": _generate,
    "report": _report,
    "finetune": _finetune,
    "train-hgd": _train_hgd,
    "train-colouriser": _train_colouriser,
    "distill": _distill,
}


def _underscored(argument: str) -> str:
    """`--label-base` and `--label_base` are one option; the second is also its name in YAML."""
    name, equals, value = argument.partition("=")
    return "--" + name[2:].replace("-", "_") + equals + value if name.startswith("--") else argument


def _check_configs(arguments: Sequence[str]) -> None:
    """YAML readers keep the last of two equal keys without a word."""
    import yaml

    def repeats(node: Any) -> None:
        seen = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value)) in seen:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: {name!r} is set twice. Remove one.")
            seen.add(name)
            repeats(value)

    for option, path in pairwise(part for argument in arguments for part in argument.split("=", argument[:2] == "--")):
        if option == "--config":
            try:
                repeats(yaml.compose(Path(path).read_text(encoding="utf-8-sig"), yaml.SafeLoader))
            except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
                raise InputError(f"Cannot read {path} as UTF-8 YAML: {error}") from error


def _quieten() -> None:
    """Hide what libraries say about themselves, which a user of the command cannot act on."""
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(lambda r: "litlogger" not in r.getMessage())
    for message in (".*LeafSpec", ".*local_dir_use_symlinks", ".*does not have many workers", "Total length of `list`"):
        warnings.filterwarnings("ignore", message)


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: aca COMMAND [options]    (aca COMMAND --help lists them)\n")
        print("\n".join(f"  {command:18}{run.__doc__}" for command, run in _COMMANDS.items()))
        return 0
    try:
        if name not in _COMMANDS:
            raise unknown_name("command", name, _COMMANDS)
        _quieten()
        _check_configs(rest)
        command = _COMMANDS[name]
        parser = ArgumentParser(prog=f"aca {name}", usage="%(prog)s [options]", description=command.__doc__)
        command(parser, [_underscored(argument) for argument in rest])
    except InputError as error:
        print(f"aca: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        if error.errno not in _STORAGE_FAULTS:
            raise
        print(f"aca: {error}. Finished work is kept. Put that right, and repeat the command.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
