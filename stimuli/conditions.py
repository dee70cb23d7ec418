"""Tables of conditions: a row for each image, a column for each parameter of its grating."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from stimuli.gratings import CANVAS, Grating, check_drawable
from stimuli.monitor import Monitor
from stimuli.tables import Table, read_table

MAX_COUNT = 100_000
PARAMETERS = {parameter.name: parameter.default for parameter in fields(Grating)}
REQUIRED = ("radius", "wavelength", "orientation")
COLUMNS = ("file", *PARAMETERS, "size")
_ALWAYS_WRITTEN = COLUMNS[: COLUMNS.index("surround_phase") + 1]


@dataclass(frozen=True)
class Condition:
    file: str
    grating: Grating
    size: int = CANVAS
    labels: Mapping[str, str] = field(default_factory=dict)
    """The user's own columns, which travel with the row."""

    def __post_init__(self) -> None:
        check_drawable(self.grating, self.size)


def numbered(index: int) -> str:
    return f"{index:05d}.png"


def read_conditions(
    path: Path | str, fixed: Mapping[str, float] | None = None, monitor: Monitor | None = None
) -> list[Condition]:
    """Read a table of conditions. `fixed` values replace its columns; with a monitor, lengths are degrees."""
    fixed = fixed or {}
    table = read_table(path, COLUMNS)
    if not 1 <= len(table.rows) <= MAX_COUNT:
        raise ValueError(f"{path} has {len(table.rows):,} conditions. Give from 1 to {MAX_COUNT:,}.")
    numbers = {
        name: table.numbers(name, required=name in REQUIRED)
        for name in COLUMNS[1:]
        if name not in fixed and (name in table or name in REQUIRED)
    }
    labels = {name: table.text(name) for name in _own_columns(table)}
    conditions = []
    for row, file in enumerate(_file_names(table)):
        values = {name: value for name, column in numbers.items() if (value := column[row]) is not None}
        values |= fixed
        size = values.pop("size", CANVAS)
        try:
            if size < 1 or size % 1:
                raise ValueError(f"size must be a whole number of pixels, not {size:g}.")
            grating = Grating(**(monitor.to_canvas(values, int(size)) if monitor else values))
            conditions.append(Condition(file, grating, int(size), {k: v[row] for k, v in labels.items()}))
        except ValueError as error:
            raise ValueError(f"{table.where(row)}: {error}") from None
    return conditions


def tabulate(conditions: Sequence[Condition]) -> dict[str, list[Any]]:
    """Columns from which `read_conditions` gives the same images. Extras at their defaults are left out."""
    rows = [{"file": c.file, **vars(c.grating), "size": c.size, **c.labels} for c in conditions]
    defaults = PARAMETERS | {"size": CANVAS}
    return {
        name: [row[name] for row in rows]
        for name in rows[0]
        if name in _ALWAYS_WRITTEN or any(row[name] != defaults.get(name) for row in rows)
    }


def _own_columns(table: Table) -> list[str]:
    own = [name for name in table.columns if name and name not in COLUMNS]
    absent = [name for name in COLUMNS if name not in table]
    for name in own:
        without_unit = re.sub(r"_?[(\[].*", "", name)
        for meant in difflib.get_close_matches(without_unit, absent, n=1, cutoff=0.85):
            raise ValueError(
                f"{table.path} has a column '{name}' and none called '{meant}'. "
                f"Rename it '{meant}' if that is what it holds, or else something less alike."
            )
    return own


def _file_names(table: Table) -> list[str]:
    given = table.text("file") if "file" in table else [""] * len(table.rows)
    names: dict[str, str] = {}
    for row, cell in enumerate(given):
        name = cell or numbered(row)
        if not name.casefold().endswith(".png"):
            name += ".png"
        if re.search(r'^\.|[/\\:*?"<>|\x00-\x1f]', name) or len(name.encode()) > 200:
            raise ValueError(
                f"{table.where(row)}: file must be a short, plain name with no folder, not {cell[:60]!r}."
            )
        if name.casefold() in names:
            raise ValueError(f"{table.where(row)}: another row is also called {name}. Rename one.")
        names[name.casefold()] = name
    return list(names.values())
