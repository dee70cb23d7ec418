"""Reading tables of trials and conditions, as experiments write them and spreadsheets save them again."""

import csv
import difflib
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

MAX_BYTES = 25_000_000
MAX_LINES = 250_000
MAX_TITLE_ROWS = 200
DELIMITERS = ",;\t|"
BLANKS = frozenset({"", "none", "nan", "na", "n/a", "#n/a", "null", "-", "--", "[]"})

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. `read_table` removes it."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def column_key(name: str) -> str:
    """The form in which column names are compared: 'Surround Phase ' is 'surround_phase'."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_blank(cell: str) -> bool:
    return cell.casefold() in BLANKS


@dataclass(frozen=True)
class Table:
    """Cells as text, with the line of the file on which each row ends."""

    path: Path
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.columns

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def select(self, keep: Sequence[bool]) -> "Table":
        rows = [row for row, kept in enumerate(keep) if kept]
        return Table(self.path, self.columns, [self.rows[r] for r in rows], [self.lines[r] for r in rows])

    def text(self, name: str) -> list[str]:
        key = column_key(name)
        if key not in self.columns:
            named = [column for column in self.columns if column]
            nearest = difflib.get_close_matches(key, named, n=12, cutoff=0)
            raise ValueError(f"No column '{name}' in {self.path}. Nearest: {', '.join(nearest)[:300]}.")
        if self.columns.count(key) > 1:
            raise ValueError(f"{self.path} has more than one column named '{name}'. Rename or delete one.")
        index = self.columns.index(key)
        return [row[index] for row in self.rows]

    def numbers(self, name: str, required: bool = False) -> list[float | None]:
        """Read a column of numbers with decimal points or commas. A blank is None, unless `required`."""
        return [
            None if is_blank(cell) and not required else self._number(cell, name, row)
            for row, cell in enumerate(self.text(name))
        ]

    def _number(self, cell: str, name: str, row: int) -> float:
        text = _plain(cell)
        if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            raise ValueError(f"{self.where(row)}: {name} must be a number, not {cell[:40]!r}.")
        if _LIKE_THOUSANDS.fullmatch(text) and text[-4] not in self._decimal_marks:
            raise ValueError(
                f"{self.where(row)}: {name} '{cell}' could be {number:g} or {number * 1000:g}. "
                "Save the table with one decimal mark and no thousands separators."
            )
        return number

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks in cells that can be read only one way, or the point if there are none."""
        cells = {_plain(cell) for cell in set(chain.from_iterable(self.rows))}
        clear = [cell for cell in cells if _NUMBER.fullmatch(cell) and not _LIKE_THOUSANDS.fullmatch(cell)]
        return {mark for mark in ".," if any(mark in cell for cell in clear)} or {"."}


def read_table(path: Path | str, expected: Sequence[str]) -> Table:
    """Read a UTF-8 table of at most 25 MB and 250,000 lines.

    Its header is the first row with the most `expected` names.
    Titles and comments above the header, empty rows and repeats of the header are left out.
    """
    path = Path(path)
    text = _read_text(path)
    keys = {column_key(name) for name in expected}
    candidates = [
        ((len(keys.intersection(map(column_key, cells))), line, cells), delimiter)
        for delimiter in DELIMITERS
        for line, cells in _first_rows(text, delimiter)
    ]
    if not candidates:
        raise ValueError(f"{path} is empty. It needs a header row and a row of values.")
    # With no expected name anywhere, the widest row is the best guess at a header to show the user.
    (_, start, header), delimiter = max(
        candidates, key=lambda c: (c[0][0], -c[0][1] if c[0][0] else 0, len(c[0][2]))
    )
    columns = [column_key(name) for name in header]
    table = Table(path, columns, [], [])
    for line, cells in _rows(path, text, delimiter, start):
        if len(table.rows) * len(columns) > MAX_BYTES:
            raise ValueError(f"{path} has over {MAX_BYTES:,} cells. Delete the columns that are not needed.")
        if any(cells[len(columns) :]):
            raise ValueError(
                f"{path}, line {line} has {len(cells)} cells under {len(columns)} column names. "
                f"Put quotes around cells that contain {delimiter!r}."
            )
        if column_key(cells[0]) != columns[0] or list(map(column_key, cells)) != columns:
            table.rows.append(cells + [""] * (len(columns) - len(cells)))
            table.lines.append(line)
    _refuse_summary_row(table)
    return table


def _refuse_summary_row(table: Table) -> None:
    labels = [row[0].casefold() for row in table.rows]
    if len(labels) > 1 and _SUMMARY.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
        raise ValueError(
            f"{table.where(-1)} looks like a summary, '{labels[-1]}'. Delete or rename that row."
        )


def _read_text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise FileNotFoundError(f"No file {path}. Give the path of a CSV table.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table. Split it.")
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_LINES:
        raise ValueError(f"{path} is over the limit of {MAX_LINES:,} lines for a table. Split it.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _first_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Split each early line alone, so that a stray quote in a title cannot swallow the header."""
    for line, content in enumerate(islice(io.StringIO(text, newline=None), MAX_TITLE_ROWS), start=1):
        clipped = content[: csv.field_size_limit()].lstrip("#")
        cells = [_clean(cell) for cell in next(csv.reader([clipped], delimiter=delimiter), [])]
        if any(cells):
            yield line, cells


def _rows(path: Path, text: str, delimiter: str, start: int) -> Iterator[tuple[int, list[str]]]:
    body = islice(io.StringIO(text, newline=None), start, None)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start
    try:
        for row in reader:
            line = start + reader.line_num
            cells = [_clean(cell) for cell in row]
            if any(cells):
                yield line, cells
    except csv.Error as error:
        raise ValueError(f"{path}, line {line + 1} is not valid CSV ({error}). Check its quotes.") from None


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell.strip().removeprefix("\ufeff"))
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _plain(number: str) -> str:
    return number.replace("\N{MINUS SIGN}", "-").removesuffix("°").strip()
