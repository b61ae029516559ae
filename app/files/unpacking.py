"""Compressed data is unpacked into a file of our own, up to a limit, and never to a path that it names."""

import gzip
import lzma
import zlib
from typing import IO
from zipfile import BadZipFile

from app.files.errors import InputTooLarge, UnreadableInput

GZIP_EXTENSION = ".gz"
_BLOCK = 1 << 18


def without_gzip_extension(name: str) -> str:
    return name[: -len(GZIP_EXTENSION)] if name.lower().endswith(GZIP_EXTENSION) else name


def unpack(packed: IO[bytes] | gzip.GzipFile, into: IO[bytes], most_bytes: int) -> None:
    try:
        while block := packed.read(_BLOCK):
            if into.tell() + len(block) > most_bytes:
                raise InputTooLarge(
                    f"It unpacks to more than {most_bytes:,} bytes. Unpack it, or raise Limits.BodyBytes."
                )
            into.write(block)
    except (gzip.BadGzipFile, BadZipFile, EOFError, zlib.error, lzma.LZMAError):
        raise UnreadableInput("Its compressed data is damaged or cut off. Send the whole file.") from None
    into.flush()


def unpack_gzip(packed: IO[bytes], into: IO[bytes], most_bytes: int) -> None:
    packed.seek(0)
    with gzip.GzipFile(fileobj=packed, mode="rb") as unpacking:
        unpack(unpacking, into, most_bytes)
