"""What every command shares: options, progress, tables, and one line for a user's mistake."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Folder for the results.", show_default="results/COMMAND"),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace other files of the same names.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of everything random.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1…", show_default="a GPU if there is one")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run the jobs on this Dask cluster.", show_default="in this process"
    ),
]
Sections = Annotated[
    str | None,
    typer.Option(metavar="A:B", help="Only a volume's sections from A, counted from 0, to before B."),
]
TestImages = Annotated[
    int | None,
    typer.Option(min=1, help="Score only this many test images, evenly spaced.", show_default="all"),
]
Steps = Annotated[
    int | None, typer.Option(min=1, help="Training steps of each run.", show_default="the recipe's")
]


def option(description: str, default: str | bool = True, **more: Any) -> Any:
    """For commands with many. `default` is what the help shows in place of the real one."""
    return typer.Option(help=description, show_default=default, **more)


def section_span(text: str | None) -> slice:
    if not (match := re.fullmatch(r"(\d*):(\d*)", text or ":")):
        raise ValueError(f"--sections takes a range such as 80:100, not '{text}'.")
    return slice(*(int(each) if each else None for each in match.groups()))


def run(command: Callable[..., None], *subcommands: Callable[..., None]) -> None:
    """Run `command`, or one of its `subcommands`, on the command line's arguments.

    The library reports bad input as ValueError or OSError, and a missing extra as ImportError.
    """
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    (app.callback if subcommands else app.command)()(command)
    for subcommand in subcommands:
        app.command()(subcommand)
    try:
        sys.exit(app(standalone_mode=False))
    except (typer.TyperException, ValueError, OSError, ImportError) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        print("Error:", " ".join(message.split()), file=sys.stderr)
        sys.exit(2)


@dataclass
class _Local:
    """A progress callback whose copies in other processes are silent."""

    show: Callable[[str, int, int], None] | None = None

    def __call__(self, label: str, done: int, total: int) -> None:
        if self.show:
            self.show(label, done, total)

    def __reduce__(self) -> tuple[type, tuple]:
        return _Local, ()


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `progress(label, done, total)` callback: bars on a terminal, a line a tenth in a log."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    tenths: dict[str, int] = {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def progress(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(escape(label))
            bars.update(tasks[label], completed=done, total=total, visible=done < total)
            if not console.is_terminal and bars.tasks[tasks[label]].elapsed > 5:  # type: ignore[operator]
                tenth = 10 * done // total
                if tenth != tenths.get(label):
                    tenths[label] = tenth
                    print(f"{label}: {done}/{total}", file=sys.stderr)

        yield _Local(progress)


def print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    print_table(list(rows[0]), [list(row.values()) for row in rows])


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print cells as plain text, whatever markup they resemble."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)
