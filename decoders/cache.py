"""Arrays on disk, under keys made from the content they were computed from."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import diskcache
import numpy as np
from safetensors.numpy import load, save

SIZE_LIMIT = 4 * 2**30  # Bytes. Past it the oldest entries go.


def content_key(*parts: object) -> str:
    """A hash of arrays and bytes by their content, and of anything else by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return digest.hexdigest()


class Cache:
    """Entries are safetensors behind a checksum. A damaged one counts as missing."""

    def __init__(self, store: diskcache.Cache) -> None:
        self._store = store

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        entry = self._store.get(key)
        if isinstance(entry, bytes) and entry[:32] == hashlib.sha256(key.encode() + entry[32:]).digest():
            return load(entry[32:])
        return None

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        self._store.set(key, hashlib.sha256(key.encode() + content).digest() + content)


@contextmanager
def open_cache() -> Iterator[Cache]:
    """The cache in `ASKEW_CACHE`, or else in `~/.cache/askew`. Several processes can share it."""
    folder = Path(os.environ.get("ASKEW_CACHE") or "~/.cache/askew").expanduser() / "features"
    try:
        with diskcache.Cache(folder, size_limit=SIZE_LIMIT) as store:
            yield Cache(store)
    except sqlite3.Error as error:
        raise OSError(f"The cache {folder} failed ({error}). Free some space, or delete it.") from error
