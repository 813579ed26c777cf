"""A run folder, written batch by batch so that a killed run can go on."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from aca_lightning.errors import InputError, loading
from aca_lightning.files import FolderLock, is_empty, write_text
from aca_lightning.runs.records import COLUMNS, TIMINGS, read_table, write_table
from aca_lightning.settings import differences

FORMAT_VERSION = 1


class RunFolder:
    """`run.json` says what the run is, `parts/` holds its finished batches, and `records.csv` ends it."""

    gallery_size = 8
    """How many sources it keeps for the report."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.lock = FolderLock()

    @property
    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def finished(self) -> bool:
        return (self.path / "records.csv").is_file()

    def info(self) -> dict[str, Any]:
        if not self.exists:
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        with loading("run", self.path):
            info = json.loads((self.path / "run.json").read_bytes())
            if info["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer aca-lightning. Upgrade to read it.")
            return info

    def require_usable(self) -> None:
        """Refuse a path that holds anything but a run."""
        if not is_empty(self.path) and not self.exists:
            raise InputError(f"{self.path} exists and is not a run folder. Choose a new or empty --out.")

    def claim(self, identity: Mapping[str, Any], about: Mapping[str, Any], config: Mapping[str, Any]) -> None:
        """Take the folder for the run that `identity` describes, until its `lock` is released."""
        self.require_usable()
        self.lock.acquire(self.path)
        if not self.exists:
            info = {"format": "aca-lightning/run", "format_version": FORMAT_VERSION, "identity": identity}
            write_text(self.path / "run.json", json.dumps({**info, **about}, indent=1) + "\n")
        elif changed := list(differences(self.info()["identity"], json.loads(json.dumps(identity)))):
            self.lock.release()
            raise InputError(
                f"{self.path} holds a run with a different configuration: {'; '.join(changed[:3])}. Choose "
                "another --out, or repeat that run's settings to resume it."
            )
        if not (self.path / "config.yaml").exists():
            write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def _parts(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self.path.glob("parts/*.json")):
            with loading("finished batch (delete it to have it redone)", path):
                yield json.loads(path.read_bytes())

    def done(self) -> set[int]:
        """The positions of the images that need no more work."""
        if self.finished:
            return set(range(self.info()["n"]))
        return {index for part in self._parts() for index in part["indices"]}

    def add(self, records: Mapping[int, list[dict[str, Any]]], timings: list[dict[str, Any]]) -> None:
        """Store one batch: the records of each image position. Its pictures must be on disk already."""
        part = {"indices": list(records), "records": list(records.values()), "timings": timings}
        write_text(self.path / "parts" / f"{min(records):09d}.json", json.dumps(part))

    def finish(self) -> None:
        """Join the parts into the tables, in the order of the data whichever process made them."""
        if not self.finished:
            rows: dict[int, list[dict[str, Any]]] = {}
            timings = []
            for part in self._parts():
                rows |= dict(zip(part["indices"], part["records"], strict=True))
                timings += part["timings"]
            write_table(self.path / "timings.csv", pd.DataFrame(timings, columns=list(TIMINGS)), TIMINGS)
            records = pd.DataFrame([row for index in sorted(rows) for row in rows[index]])
            write_table(self.path / "records.csv", records, COLUMNS)
        shutil.rmtree(self.path / "parts", ignore_errors=True)

    def records(self) -> pd.DataFrame:
        self.info()
        if not self.finished:
            raise InputError(f"The run in {self.path} is not finished. Repeat its command to resume it.")
        return read_table(self.path / "records.csv", COLUMNS)

    def timings(self) -> pd.DataFrame:
        return read_table(self.path / "timings.csv", TIMINGS)

    def file(self, relative: str) -> Path:
        """A file that the records name. They may come from someone else, so it must lie inside the run."""
        path = (self.path / relative).resolve()
        if not path.is_relative_to(self.path.resolve()):
            raise InputError(f"{relative!r} lies outside the run folder {self.path}.")
        return path
