"""Sending a finished run's figures and sample images to the Lightning loggers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lightning as L
import numpy as np

from aca_lightning.report.gallery import contact_sheet
from aca_lightning.runs.folder import RunFolder

_TABLES = {
    "results": (
        ("attack", "surrogate", "victim", "defense"),
        ("robust_acc", "asr", "flip_rate", "targeted_success"),
    ),
    "black_box": (("attack", "surrogate", "defense"), ("asr",)),
    "worst_case": (("victim", "defense"), ("clean_acc", "robust_acc")),
    "fidelity": (("attack", "surrogate"), ("psnr", "ssim", "below_floor")),
}


def log_run(module: L.LightningModule, run: RunFolder, results: Mapping[str, Any]) -> None:
    figures: dict[str, float] = {}
    for table, (keys, names) in _TABLES.items():
        for row in results[table]:
            values = {name: row[name]["value"] if isinstance(row[name], dict) else row[name] for name in names}
            where = "/".join([table, *(row[key] for key in keys)])
            figures |= {f"{where}/{name}": v for name, v in (values | row.get("scores", {})).items() if v is not None}
    # Every process holds the same figures, so "max" changes nothing and spares Lightning's warning.
    module.log_dict(figures, sync_dist=True, reduce_fx="max")
    if not module.trainer.is_global_zero or not module.loggers:
        return
    sheet = contact_sheet(run)
    logger: Any
    for logger in module.loggers:
        if hasattr(logger, "log_image"):  # Weights & Biases
            logger.log_image("gallery", [sheet])
        elif hasattr(getattr(logger, "experiment", None), "add_image"):  # TensorBoard
            logger.experiment.add_image("gallery", np.asarray(sheet), module.global_step, dataformats="HWC")
        elif logger.log_dir:
            Path(logger.log_dir).mkdir(parents=True, exist_ok=True)
            sheet.save(Path(logger.log_dir, "gallery.png"))
