"""What is remembered of each row of a file, without memory that grows with the file."""

import pickle
import sqlite3
from typing import Generic, TypeVar

V = TypeVar("V")

_MOST_IN_MEMORY = 100_000


class LargeDict(Generic[V]):
    """A dict keyed by hashes. Entries beyond the first ones go to a temporary file, which is deleted with it."""

    def __init__(self) -> None:
        self._first: dict[int, V] = {}
        self._file: sqlite3.Connection | None = None

    def get(self, key: int, default: V) -> V:
        if self._file is None or key in self._first:
            return self._first.get(key, default)
        row = self._file.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return pickle.loads(row[0]) if row else default

    def __setitem__(self, key: int, value: V) -> None:
        if len(self._first) < _MOST_IN_MEMORY or key in self._first:
            self._first[key] = value
            return
        if self._file is None:
            self._file = sqlite3.connect("", check_same_thread=False)
            self._file.execute("CREATE TABLE entries (key INTEGER PRIMARY KEY, value BLOB)")
        self._file.execute("REPLACE INTO entries VALUES (?, ?)", (key, pickle.dumps(value)))
