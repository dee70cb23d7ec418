"""A command's output folder, in which nothing of the user's is replaced unasked."""

import hashlib
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from networks.atomic import atomic, files_in

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

JOURNAL, SETTINGS = ".askew-written", "settings.json"
TILT_FILES = ["report.html", "curve.png", "curve.pdf", "curve.csv", "summary.json", "result.nc"]


def file_hash(path: Path) -> str:
    """Of a file's content, or of the names and contents of a folder's files."""
    if path.is_dir():
        listing = [(each.relative_to(path).as_posix(), file_hash(each)) for each in files_in(path)]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(path: Path) -> FileExistsError:
    advice = "or move that folder" if path.is_dir() else "or add --overwrite"
    return FileExistsError(
        f"{path} exists and was not written by this command with these settings and inputs. "
        f"Choose another --out, {advice}."
    )


class Output:
    """A folder claimed for the files `names`, before the long work starts.

    A journal in the folder lists each file written, with hashes of its content and of the settings that
    made it. Repeating a command replaces only those files, untouched since. Any other file in the way is
    an error or, when the user named no folder, a reason to take the next free one under `results/`.

    `covers` says what a file is about, such as the photo it is the map of or the runs it reports. An earlier
    file is in the way unless the new one covers all that it did.
    """

    def __init__(
        self,
        folder: Path | None,
        command: str,
        settings: Mapping[str, Any],
        names: Iterable[str],
        overwrite: bool = False,
        covers: Mapping[str, Iterable[object]] | None = None,
    ) -> None:
        self._covers = {
            name: frozenset(hashlib.sha256(ascii(each).encode()).hexdigest()[:12] for each in items)
            for name, items in (covers or {}).items()
        }
        recorded = json.dumps([command, settings], sort_keys=True, default=str)
        self._settings = hashlib.sha256(recorded.encode()).hexdigest()
        self._recorded, self._overwrite, names = recorded, overwrite, list(names)
        for attempt in count(1):
            self.folder = folder or Path("results", command if attempt == 1 else f"{command}-{attempt}")
            self._earlier = self._read_journal()
            taken = next((name for name in names if not self._may_replace(name)), None)
            if taken is None:
                break
            if folder:
                raise _in_the_way(self.folder / taken)
        # Nothing is made until there is something to write, but a folder that cannot be is refused now.
        existing = next(each for each in (self.folder, *self.folder.absolute().parents) if each.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise PermissionError(f"Cannot write to {self.folder}: {existing} is not a writable folder.")

    @contextmanager
    def writing(self, name: str, source: str = "") -> Iterator[Path]:
        """Yield the path to write to. The file takes its name once it is whole."""
        with atomic(self.folder / name) as draft:
            yield draft
            if not self._may_replace(name):  # Another run may have written it meanwhile.
                self._earlier = self._read_journal()
                if not self._may_replace(name):
                    raise _in_the_way(self.folder / name)
            entry, covered = self._entry(draft), self._covers.get(name, frozenset())
            with (self.folder / JOURNAL).open("a") as journal:
                journal.write("\n" + " ".join([entry, source, *sorted(covered)]))
            self._earlier[entry].add((source, covered))

    @contextmanager
    def reserved(self) -> Iterator[Path]:
        """Yield a folder for long work to keep its state in. The command's names must include `SETTINGS`.

        That file keeps other settings out of the folder. It goes again if the work fails before it starts.
        """
        made = [each for each in (self.folder, *self.folder.parents) if not each.exists()]
        self.write_text(SETTINGS, self._recorded + "\n")
        try:
            yield self.folder / "runs"
        except (ValueError, OSError, ImportError):
            if made and {each.name for each in self.folder.iterdir()} == {SETTINGS, JOURNAL}:
                for name in (SETTINGS, JOURNAL):
                    (self.folder / name).unlink()
                for folder in made:
                    with suppress(OSError):
                        folder.rmdir()
            raise

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8")

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        """Write strict JSON, in which a number that is not finite is null."""
        text = json.dumps(content, default=lambda number: number.item())  # A loaded result's are NumPy's.
        strict = json.loads(text, parse_constant=lambda _: None)
        self.write_text(name, json.dumps(strict, indent=2, ensure_ascii=False) + "\n")

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        """Write a CSV whose text a spreadsheet will not run as a formula."""
        from stimuli.tables import as_text

        safe = table.map(as_text).rename(columns=as_text)
        self.write_text(name, safe.to_csv(index=False, lineterminator="\n"))

    def write_figure(self, figure: "Figure", *names: str) -> None:
        for name in names:
            with self.writing(name) as path:
                figure.savefig(path)
            figure.set_layout_engine("none")  # Laying it out again would take longer than drawing it.

    def write_result(self, result: "xr.Dataset") -> None:
        result.to_netcdf(content := io.BytesIO(), engine="h5netcdf")  # HDF5 itself crashes on a full disk.
        with self.writing("result.nc") as path:
            path.write_bytes(content.getvalue())

    def refuse_replacing(self, inputs: Iterable[Path], names: Iterable[str]) -> None:
        """Even with --overwrite, a command never writes over what it reads."""
        outputs = {(self.folder / name).resolve() for name in names}
        for path in inputs:
            if outputs & {path.resolve(), *path.resolve().parents}:
                raise ValueError(f"{path} would be replaced by a prediction. Choose another --out.")

    def is_done(self, name: str, source: str) -> bool:
        """Whether an earlier run with these settings wrote this file from the same `source`."""
        path = self.folder / name
        return path.exists() and any(each == source for each, _ in self._earlier.get(self._entry(path), ()))

    def _may_replace(self, name: str) -> bool:
        """Even `overwrite` replaces a whole folder only if a command wrote all that is in it."""
        path, covered = self.folder / name, self._covers.get(name, frozenset())
        if not path.exists() or (self._overwrite and not path.is_dir()):
            return True
        entry = self._entry(path)
        content = entry.partition(":")[2]
        return any(each <= covered for _, each in self._earlier.get(entry, ())) or (
            self._overwrite and any(each.endswith(content) for each in self._earlier)
        )

    def _entry(self, path: Path) -> str:
        return f"{self._settings}:{file_hash(path)}"

    def _read_journal(self) -> defaultdict[str, set[tuple[str, frozenset[str]]]]:
        """For each entry, its sources and what it covered."""
        journal, sources = self.folder / JOURNAL, defaultdict(set)
        for line in journal.read_text().splitlines() if journal.exists() else ():
            entry, source, *covered = f"{line} ".split(" ")
            sources[entry].add((source, frozenset(covered) - {""}))
        return sources
