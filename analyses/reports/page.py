"""One self-contained HTML page, in which all text is escaped."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

SCALE = 0.55  # Of a figure's pixels on the page, so that it stays sharp on a dense screen.


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()  # Paragraphs.
    figure: Figure | Path | None = None  # A figure, or the PNG that it was saved as.
    table: Sequence[Mapping[str, str]] = ()  # Rows, keyed by column heading.


def render_page(title: str, sections: Sequence[Section]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["png"] = _png
    return environment.get_template("page.html.jinja").render(title=title, sections=sections)


def _png(figure: Figure | Path) -> dict[str, object]:
    content = io.BytesIO(figure.read_bytes() if isinstance(figure, Path) else b"")
    if isinstance(figure, Figure):
        figure.savefig(content, format="png")
    return {
        "data": base64.b64encode(content.getvalue()).decode(),
        "width": int(SCALE * Image.open(content).width),
    }


def settings_section(result: xr.Dataset) -> Section:
    return Section(
        "Settings", table=[{"Setting": name, "Value": str(value)} for name, value in result.attrs.items()]
    )
