"""Chunks that are written once and then read. All but the first wait on disk, and so take no memory."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

import msgspec

from app.store import StoreUnavailable

T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self, shape: type[T]) -> None:
        self._shape = shape
        self._first: list[T] = []
        self._file: IO[bytes] | None = None
        self._ends = [0]  # Each chunk ends at one of these offsets in the file.

    def __len__(self) -> int:
        return len(self._ends) if self._first else 0

    def add(self, chunk: T) -> None:
        if not self._first:
            self._first.append(chunk)
            return
        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            self._ends.append(self._ends[-1] + self._file.write(msgspec.msgpack.encode(chunk)))
            self._file.flush()
        except OSError as error:
            raise StoreUnavailable(f"A request could not be spooled: {error.strerror}") from None

    def chunk(self, index: int) -> T:
        if index == 0 or self._file is None:
            return self._first[index]
        start, end = self._ends[index - 1 : index + 1]
        self._file.seek(start)
        return msgspec.msgpack.decode(self._file.read(end - start), type=self._shape)

    def chunks(self) -> Iterator[T]:
        return map(self.chunk, range(len(self)))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
