"""One self-contained HTML page, in which all text is escaped."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()  # Paragraphs.
    figure: Figure | None = None
    table: Sequence[Mapping[str, str]] = ()  # Rows, keyed by column heading.


def render_page(title: str, sections: Sequence[Section]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["png"] = _png
    return environment.get_template("page.html.jinja").render(title=title, sections=sections)


def _png(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return base64.b64encode(content.getvalue()).decode()


def settings_section(result: xr.Dataset) -> Section:
    return Section(
        "Settings", table=[{"Setting": name, "Value": str(value)} for name, value in result.attrs.items()]
    )
