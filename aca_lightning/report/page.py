"""One self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader
from torch import Tensor

from aca_lightning.data.images import to_pil
from aca_lightning.report.formats import INTERVALS
from aca_lightning.report.gallery import GAIN, Exhibit
from aca_lightning.report.tables import Table


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _picture(image: Tensor) -> str:
    """Lossless, because JPEG would hide part of what the reader is asked to judge."""
    to_pil(image).save(file := BytesIO(), "WEBP", lossless=True, method=0, quality=0)
    return _uri(file.getvalue(), "webp")


def render_page(
    *,
    title: str,
    notes: Sequence[str],
    tables: Sequence[Table],
    details: Table,
    chart: bytes,
    galleries: Mapping[str, Sequence[Exhibit]],
    provenance: Mapping[str, Any],
) -> str:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    environment.filters["picture"] = _picture
    return environment.get_template("report.html").render(
        title=title,
        notes=notes,
        tables=tables,
        details=details,
        chart=_uri(chart, "svg+xml"),
        galleries=galleries,
        provenance=provenance,
        gain=GAIN,
        intervals=INTERVALS,
    )
