"""The tables within a file, a folder, an archive or a database, each under the name that a mapping's `From` sees."""

import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.sources import EXTENSIONS, Format, Source, Table, format_of
from app.files.unpacking import unpack, unpack_gzip, without_gzip_extension
from app.files.workbooks.sheets import sheet_names
from app.sources.databases import Database

STANDARD_INPUT = Path("-")
_URL = re.compile(r"[A-Za-z][\w+:]+:/")  # It takes in mistyped ones, since no message may show their password.
_NOT_DATA = (".", "~$", "__MACOSX")  # Systems and spreadsheets leave such files beside the real ones.


class Part(NamedTuple):
    """One table. `label` is for messages, and `name` is None for a folder. `opened` takes a `Source`'s options."""

    label: str
    name: str | None
    opened: Callable[..., AbstractContextManager[Source | Table]]
    is_workbook: bool = False


@dataclass(frozen=True)
class Uploads:
    """The files of one request, by name."""

    files: Mapping[str, BinaryIO]


Location = Path | Database | Uploads


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def is_container(location: Location) -> bool:
    return not isinstance(location, Path) or location.is_dir() or location.suffix.lower() == ".zip"


@dataclass(frozen=True)
class Reading:
    """`source` makes a `Source` of a stream, its format and its name. `most_bytes` bounds what one file unpacks to."""

    source: Callable[[BinaryIO, Format, str | None], Source]
    most_bytes: int
    format: Format | None = None
    has_widths: bool = False

    def file(self, path: Path) -> Part:
        if is_url(str(path)):
            raise UnreadableInput("Only push reads a database. Try it with --dry-run.")
        if path == STANDARD_INPUT:
            kind: Format | None = self._format("") or "ndjson"
            return self._part("standard input", "", kind, lambda: nullcontext(_read_standard_input()))
        kind = self.format or ("fixed" if self.has_widths else self._format(path.name))
        return self._part(str(path), path.name, kind, lambda: path.open("rb"))

    @contextmanager
    def parts(self, location: Location, schemas: Collection[str]) -> Iterator[list[Part]]:
        if isinstance(location, Database):
            with location.tables(schemas) as tables:
                yield [Part(f"{location.name}, table {it.name}", it.name, partial(_opened_table, it)) for it in tables]
        elif isinstance(location, Uploads):
            yield [part for name, stream in location.files.items() for part in self._uploaded(name, stream)]
        elif location.is_dir():
            with _named(str(location)):
                paths = sorted(path for path in location.iterdir() if not path.name.startswith(_NOT_DATA))
            yield list(map(self._in_folder, paths))
        elif is_container(location):
            with _named(str(location)):
                archive = ZipFile(location)
            with archive:
                yield self._members(str(location), archive)
        else:
            yield [self.file(location)]

    @staticmethod
    def name_of(file_name: str) -> str:
        return Path(without_gzip_extension(file_name)).stem

    def sheets(self, workbook: Part) -> list[Part]:
        @contextmanager
        def opened(sheet: str, /, **options: Any) -> Iterator[Source | Table]:
            with workbook.opened(**options) as source:
                assert isinstance(source, Source)
                yield replace(source, name=f"{source.name}, sheet {sheet}", sheet=sheet)

        with workbook.opened() as source:
            names = sheet_names(source) if isinstance(source, Source) and not source.sheet else []
        return [Part(f"{workbook.label}, sheet {name}", name, partial(opened, name)) for name in names]

    def _in_folder(self, path: Path) -> Part:
        part = self._part(str(path), path.name, self._format(path.name), lambda: path.open("rb"))
        return part._replace(name=None) if path.is_dir() else part

    def _uploaded(self, name: str, stream: BinaryIO) -> list[Part]:
        if not name.lower().endswith(".zip"):
            return [self._part(name, name, self._format(name), lambda: nullcontext(stream))]
        with _named(name):
            return self._members(name, ZipFile(stream))

    def _members(self, label: str, archive: ZipFile) -> list[Part]:
        @contextmanager
        def unpacked(member: ZipInfo) -> Iterator[BinaryIO]:
            with TemporaryFile() as copy:
                with archive.open(member) as packed:
                    unpack(packed, copy, member.file_size)
                yield copy

        paths = {member: PureWindowsPath(member.filename) for member in archive.infolist() if not member.is_dir()}
        members = {it: path.name for it, path in paths.items() if not _is_hidden(path)}
        if sum(member.file_size for member in members) > self.most_bytes:
            raise InputTooLarge(
                f"{label} unpacks to over {self.most_bytes:,} bytes. Unpack it, or raise Limits.BodyBytes."
            )
        if twice := [name for name, count in Counter(members.values()).items() if count > 1 and self._format(name)]:
            raise UnreadableInput(f"{label} has {twice[0]} in several folders. Unpack it, and push the right folder.")
        if locked := [member.filename for member in members if member.flag_bits & 1]:
            raise UnreadableInput(f"{label} has a password on {locked[0]}. Unpack it, and push the folder.")
        return [
            self._part(f"{label}, {member.filename}", name, self._format(name), partial(unpacked, member))
            for member, name in sorted(members.items(), key=lambda pair: pair[1])
        ]

    def _format(self, name: str) -> Format | None:
        return format_of(None, name) or self.format or ("fixed" if self.has_widths else None)

    def _part(
        self, label: str, file_name: str, kind: Format | None, stream: Callable[[], AbstractContextManager[BinaryIO]]
    ) -> Part:
        name = without_gzip_extension(file_name)

        @contextmanager
        def opened(**options: Any) -> Iterator[Source | Table]:
            with _named(label), ExitStack() as files:
                content = files.enter_context(stream())
                if (its_kind := options.pop("format", "fixed" if "widths" in options else kind)) is None:
                    raise UnreadableInput(
                        f"the name must end in {', '.join(EXTENSIONS)} or .zip. Else give --format, or --widths for "
                        "columns of fixed width. A database goes by its URL, such as sqlite:///shop.db."
                    )
                if name != file_name:
                    unpack_gzip(content, content := files.enter_context(TemporaryFile()), self.most_bytes)
                yield replace(self.source(content, its_kind, name or None), **options)

        return Part(label, self.name_of(file_name), opened, kind == "xlsx")


def _opened_table(table: Table, **_: object) -> AbstractContextManager[Table]:
    return nullcontext(table)


def _is_hidden(path: PureWindowsPath) -> bool:
    return any(step.startswith(_NOT_DATA) and step != ".." for step in path.parts)


@contextmanager
def _named(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableInput(f"{label}: {error.strerror or error}.") from None
    except (BadZipFile, NotImplementedError) as error:
        raise UnreadableInput(f"{label}: the archive is damaged, cut off or of an unusual kind: {error}.") from None
    except UnreadableInput as error:
        raise UnreadableInput(f"{label}: {error}") from None


@cache
def _read_standard_input() -> BinaryIO:
    """Readers look at a file more than once, which a pipe does not allow. The copy goes when the command ends."""
    shutil.copyfileobj(sys.stdin.buffer, copy := TemporaryFile())  # noqa: SIM115
    return copy
