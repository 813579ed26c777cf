"""Tables as Markdown, LaTeX and terminal text. Whatever a name holds, it stays text."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from aca_lightning.report.tables import Table

INTERVALS = "Brackets hold 95% Wilson intervals."
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "},
}


def _markdown_text(value: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$!#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(str(value).split()))


def markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    blocks = [_markdown_text(note) for note in (*notes, INTERVALS)]
    for table in tables:
        lines = [list(map(_markdown_text, row)) for row in table.lines]
        lines.insert(1, ["---" if i < table.labels else "--:" for i in range(len(table.header))])
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        blocks += [f"## {_markdown_text(table.title)}", _markdown_text(table.caption), grid]
    return "\n\n".join(blocks) + "\n"


def _latex_text(value: object) -> str:
    return str(value).translate(str.maketrans(_LATEX))


def latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """For a document that loads `booktabs`."""
    lines = []
    for table in tables:
        header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in table.lines)
        caption = _latex_text(" ".join([f"{table.title}.", table.caption, INTERVALS, *notes]))
        columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{columns}}}",
        ]
        lines += [
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def show(tables: Sequence[Table], notes: Sequence[str]) -> None:
    console = Console()
    if not console.is_terminal:  # A log file has no width to fit.
        console.width = 240
    for table in tables:
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for i, name in enumerate(table.header):
            shown.add_column(Text(name), justify="left" if i < table.labels else "right", overflow="fold")
        for row in table.rows:
            shown.add_row(*(Text.assemble(cell.text, (f" {cell.interval}".rstrip(), "dim")) for cell in row))
        console.print(Text.assemble("\n", (table.title, "bold"), "\n", (table.caption, "dim")), shown)
    for note in (INTERVALS, *notes):
        console.print(Text(note))
