"""Writing a file or a folder so that it appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}") for _ in range(2))
    try:
        yield draft
        for each in files_in(draft):
            with each.open("rb+") as file:
                os.fsync(file.fileno())
        if draft.is_dir() and path.is_dir():  # Only an empty folder can be replaced in one step.
            path.rename(old)
        draft.replace(path)
        _remove(old)
    except OSError as error:
        if type(error) is not OSError:  # Its subclasses name their cause and their file.
            raise
        raise OSError(f"Could not write {path} ({error.__cause__ or error}). Free some space.") from error
    finally:
        _remove(draft)


def files_in(path: Path) -> list[Path]:
    """A file itself, or all those under a folder."""
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
