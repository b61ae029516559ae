"""Chunks that are written once and then read in order. All but the first wait on disk, and so take no memory."""

from collections.abc import Iterator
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
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self._first) + len(self._sizes)

    def add(self, chunk: T) -> None:
        if not self._first:
            self._first.append(chunk)
            return
        try:
            self._file = self._file or TemporaryFile()  # noqa: SIM115
            self._sizes.append(self._file.write(msgspec.msgpack.encode(chunk)))
            self._file.flush()
        except OSError as error:
            raise StoreUnavailable(f"A request could not be spooled: {error.strerror}") from None

    def chunks(self) -> Iterator[T]:
        yield from self._first
        if self._file:
            with self._file as file:
                file.seek(0)
                yield from (msgspec.msgpack.decode(file.read(size), type=self._shape) for size in self._sizes)
