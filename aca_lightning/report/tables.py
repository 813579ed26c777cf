"""The tables of a run, as text cells that any format can show."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aca_lightning.metrics.rates import Figure

Results = Mapping[str, Any]
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    heat: float | None = None

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the row; the rest are figures."""

    title: str
    caption: str
    header: list[str]
    labels: int
    rows: list[list[Cell]]

    @property
    def lines(self) -> list[list[str]]:
        """The header and the rows, as text."""
        return [self.header, *([str(cell) for cell in row] for row in self.rows)]

    @property
    def place(self) -> int:
        """Where it stands in a report."""
        return ("Worst", "Transfer", "Defences:", "Strength,", "Every").index(self.title.split()[0])


def percent(figure: Figure | None, *, mark: str = "", heat: bool = False, n: bool = False) -> Cell:
    if figure is None or figure["value"] is None or figure["low"] is None or figure["high"] is None:
        return Cell("-")
    count = f", n={figure['n']}" if n else ""
    interval = f"({100 * figure['low']:.0f}-{100 * figure['high']:.0f}{count})"
    return Cell(f"{100 * figure['value']:.1f}{mark}", interval, figure["value"] if heat else None)


def _number(value: float | None, digits: int) -> Cell:
    return Cell("-" if value is None else f"{value:.{digits}f}")


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _trial(row: Row) -> tuple[str, str]:
    return row["attack"], row["surrogate"]


def _defense(row: Row) -> str:
    return row["defense"] + (" (substitute)" if row["substitute"] else "")


def success(results: Results) -> tuple[str, str]:
    """The key and the name of the figure that the attacks were after."""
    if results["results"][0]["targeted_success"]["n"]:
        return "targeted_success", "Targeted success"
    return "asr", "ASR"


def _aimed(key: str) -> str:
    """Tables are merged by title, and the two kinds of success must not share a column."""
    return "" if key == "asr" else " (targeted)"


def _grid(rows: list[Row], column: Callable[[Row], str], key: str) -> tuple[list[str], list[list[Cell]]]:
    """Trials down, `column` across, under the clean error where the figure is an error rate."""
    columns = _distinct(map(column, rows))
    found = {(_trial(row), column(row)): row for row in rows}
    clean = {column(row): row["clean_error"] for row in reversed(rows)}
    grid = [[Cell("clean"), Cell("-"), *(percent(clean[c], heat=True) for c in columns)]] if key == "asr" else []
    for trial in _distinct(map(_trial, rows)):
        cells = [found.get((trial, name)) for name in columns]
        figures = [percent(c[key], mark="*" * c["white_box"], heat=True) if c else Cell("-") for c in cells]
        grid.append([*map(Cell, trial), *figures])
    return columns, grid


def worst_case(results: Results) -> Table:
    return Table(
        "Worst case",
        f"Accuracy in %, n = {results['n']}. An image is robust if it is classified correctly both clean and after "
        "every attack result inside the fidelity floor. The last column is the further share that only results "
        "outside the floor fooled. Controls do not count.",
        ["Victim", "Defence", "Clean accuracy", "Robust accuracy", "Fooled only outside the floor"],
        2,
        [
            [
                Cell(r["victim"]),
                Cell(_defense(r)),
                *(percent(r[k]) for k in ("clean_acc", "robust_acc", "only_outside_floor")),
            ]
            for r in results["worst_case"]
        ],
    )


def black_box(results: Results) -> dict[tuple[str, str], Figure]:
    key, _ = success(results)
    return {_trial(row): row[key] for row in results["black_box"] if row["defense"] == "none"}


def transfer(results: Results) -> Table:
    key, name = success(results)
    columns, grid = _grid([r for r in results["results"] if r["defense"] == "none"], lambda r: r["victim"], key)
    means = black_box(results)
    return Table(
        "Transfer" + _aimed(key),
        f"{name} in % on undefended victims, n = {results['n']}. ASR is the error rate, clean errors included. "
        "* marks a victim whose weights the attacker used; the black-box mean leaves those out.",
        ["Attack", "Surrogate", *columns, "Black-box mean"],
        2,
        [[*row, percent(means.get((row[0].text, row[1].text)), heat=True)] for row in grid],
    )


def defenses(results: Results) -> list[Table]:
    key, name = success(results)
    tables = []
    for victim in _distinct(row["victim"] for row in results["results"] if row["defense"] != "none"):
        columns, grid = _grid([row for row in results["results"] if row["victim"] == victim], _defense, key)
        caption = f"{name} in % on this victim behind each defence, n = {results['n']}. * marks known weights."
        tables.append(Table(f"Defences: {victim}{_aimed(key)}", caption, ["Attack", "Surrogate", *columns], 2, grid))
    return tables


def fidelity(results: Results) -> Table:
    rows, means = results["fidelity"], black_box(results)
    scores = _distinct(name for row in rows for name in row["scores"])
    return Table(
        "Strength, fidelity and cost",
        "Means over the results. The floor is 30 dB up to 64 px of real detail, and 24 dB and SSIM 0.80 above. "
        "Seconds are the attack's own, on one process.",
        [
            "Attack",
            "Surrogate",
            f"Black-box {success(results)[1]}",
            "PSNR",
            "SSIM",
            *scores,
            "Below floor %",
            "s/image",
        ],
        2,
        [
            [
                *map(Cell, _trial(row)),
                percent(means.get(_trial(row))),
                _number(row["psnr"], 1),
                _number(row["ssim"], 3),
                *(_number(row["scores"].get(name), 3) for name in scores),
                percent(row["below_floor"]),
                _number(row["seconds_per_image"], 3),
            ]
            for row in rows
        ],
    )


def details(results: Results) -> Table:
    return Table(
        "Every figure",
        f"In %, n = {results['n']}. The flip rate counts only images that the victim classified correctly when "
        "clean. A NaN output is neither correct nor a success.",
        [
            "Attack",
            "Surrogate",
            "Victim",
            "Defence",
            "Clean accuracy",
            "Robust accuracy",
            "ASR",
            "Flip rate",
            "Targeted success",
            "NaN outputs",
        ],
        4,
        [
            [
                *map(Cell, (*_trial(row), row["victim"], _defense(row))),
                *(percent(row[key]) for key in ("clean_acc", "robust_acc", "asr")),
                percent(row["flip_rate"], n=True),
                percent(row["targeted_success"]),
                Cell(str(row["no_prediction"])),
            ]
            for row in results["results"]
        ],
    )


def main_tables(results: Results) -> list[Table]:
    return [worst_case(results), transfer(results), *defenses(results), fidelity(results)]


def side_by_side(tables: Mapping[str, Table]) -> Table:
    """The same table of several runs as one, with each run's name in front and the union of their columns."""
    first = next(iter(tables.values()))
    figures = _distinct(name for table in tables.values() for name in table.header[first.labels :])
    rows = []
    for run, table in tables.items():
        for row in table.rows:
            cells = dict(zip(table.header[first.labels :], row[first.labels :], strict=True))
            rows.append([Cell(run), *row[: first.labels], *(cells.get(name, Cell("-")) for name in figures)])
    caption = re.sub(r", n = \d+", "", first.caption)
    return Table(first.title, caption, ["Run", *first.header[: first.labels], *figures], first.labels + 1, rows)
