"""XML, streamed: each element of one kind is a row. No entity is resolved, so no other file or host is ever read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn
from xml.parsers import expat

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.sources import Row, Source, opened_text
from app.records.fields import plain_name
from app.records.problems import Place, quoted

_BLOCK = 1 << 18
_DEEPEST = 100
_MOST_PATHS = 10_000
_CHARACTERS_AN_ELEMENT = 16
_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance "
_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*+""")
_OWN_ENTITY = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos);)([\w.-]+);")

Path = tuple[str, ...]


class XmlRow(dict[str, Any]):
    """Where it has one element of a name, the file may mean a list of one."""


@dataclass(slots=True)
class _Element:
    path: Path
    line: int
    is_null: bool
    members: list[tuple[str, Any]]
    texts: list[str] = field(default_factory=list)

    def value(self) -> Any:
        text = "".join(self.texts)
        if "\n" in text:  # Blanks beside a line break are the file's indentation.
            text = text.strip()
        if self.is_null or not self.members:
            return None if self.is_null else text
        by_name = defaultdict[str, list[Any]](list)
        for name, value in (*self.members, *([("text", text)] if text.strip() else ())):
            by_name[name].append(value)
        return {name: values if values[1:] else values[0] for name, values in by_name.items()}


class _Reader:
    """With `is_row`, it builds the rows. Without, it notes each kind of element that could be one."""

    def __init__(self, source: Source, is_row: Callable[[Path], bool] | None, *, may_nest: bool = False) -> None:
        self._source, self._is_row, self._may_nest = source, is_row, may_nest
        self._open: list[_Element] = []
        self._ended: list[_Element] = []
        self._row_depth = self._row_size = 0
        self._has_outer_definitions = False
        self.member_names = defaultdict[Path, set[str]](set)
        self.counts = Counter[Path]()
        parser = self._parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.StartDoctypeDeclHandler = self._doctype

    def rows(self) -> Iterator[_Element]:
        size = 0
        try:
            for block in self._blocks():
                self._parser.Parse(block)
                size += len(block)
                self._check_size(size - self._parser.CurrentByteIndex)  # The parser holds a tag until it ends.
                yield from self._ended
                self._ended.clear()
            self._parser.Parse(b"", True)
        except (expat.ExpatError, ValueError, LookupError) as fault:
            remedy = "Send the whole file, with & written as &amp;, or name its encoding with the option charset."
            raise UnreadableInput(f"The file is not well-formed XML: {fault}. {remedy}") from None
        yield from self._ended

    def _blocks(self) -> Iterator[str | bytes]:
        """A document names its own encoding, unless the option charset does."""
        if self._source.charset == "utf-8":
            self._source.stream.seek(0)
            yield from iter(partial(self._source.stream.read, _BLOCK), b"")
        else:
            with opened_text(self._source) as text:
                yield from iter(partial(text.read, _BLOCK), "")

    def _doctype(self, name: str, system_id: str | None, *_: object) -> None:
        self._has_outer_definitions = system_id is not None

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        detail = f"Line {self._parser.CurrentLineNumber} has the entity {quoted(name)}, and entities are not resolved."
        raise UnreadableInput(f"{detail} Write the characters themselves, or as &#233;.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        path = (*(self._open[-1].path if self._open else ()), name.rpartition(" ")[2])
        if len(path) > _DEEPEST or len(self.counts) > _MOST_PATHS:
            raise InputTooLarge(
                f"The XML nests more than {_DEEPEST} deep, or has over {_MOST_PATHS:,} kinds of element."
            )
        # In an attribute, the parser would drop an entity that it does not know without a word.
        if attributes and self._has_outer_definitions and (found := _OWN_ENTITY.search(self._start_tag())):
            self._refuse_entity(found[1].decode())
        members = [(key.rpartition(" ")[2], text) for key, text in attributes.items() if not key.startswith(_INSTANCE)]
        is_null = attributes.get(f"{_INSTANCE}nil") in ("true", "1")
        self._open.append(_Element(path, self._parser.CurrentLineNumber, is_null, members))
        if self._is_row is None:
            self.counts[path] += 1
            self.member_names[path[:-1]].add(path[-1])
            if members:
                self.member_names[path].update(name for name, _ in members)
        elif self._row_depth:
            self._count(_CHARACTERS_AN_ELEMENT + sum(map(len, attributes.values())))
        elif self._is_row(path):
            self._row_depth, self._row_size = len(path), 0

    def _start_tag(self) -> bytes:
        return tag[0] if (tag := _TAG.match(self._parser.GetInputContext() or b"")) else b""

    def _text(self, text: str) -> None:
        if self._row_depth:
            self._open[-1].texts.append(text)
            self._count(len(text))

    def _end(self, name: str) -> None:
        element = self._open.pop()
        if len(element.path) == self._row_depth:
            self._ended.append(element)
            self._row_depth = 0
        elif self._row_depth:
            if element.members and element.path[-1] == element.path[self._row_depth - 1] and not self._may_nest:
                detail = (
                    f"Line {element.line} has a {quoted(element.path[-1])} within another, which would not be a row."
                )
                raise UnreadableInput(f"{detail} If that is meant, give row_path with its parent, as in orders/order.")
            self._open[-1].members.append((element.path[-1], element.value()))

    def _count(self, characters: int) -> None:
        self._row_size += characters
        self._check_size(self._row_size)

    def _check_size(self, characters: int) -> None:
        if characters > (most := self._source.row_limit.characters):
            detail = f"The row or tag around line {self._parser.CurrentLineNumber} has more than {most:,} characters."
            raise InputTooLarge(f"{detail} Check the option row_path, or raise Limits.RecordBytes.")


def xml_rows(source: Source, expected: Collection[str]) -> Iterator[Row]:
    named = tuple(step.rpartition(":")[2] for step in (source.row_path or "").split("/") if step)
    found = () if named else _row_path(_surveyed(source), expected)

    def is_row(path: Path) -> bool:
        """Rows may be grouped under parents of different names."""
        return path[-len(named) :] == named if named else _kind(path) == _kind(found)

    position, may_nest = -1, len(named) > 1 or plain_name("".join((named or found)[-1:])) in map(plain_name, expected)
    for position, element in enumerate(_Reader(source, is_row, may_nest=may_nest).rows()):
        members = value if isinstance(value := element.value(), dict) else {"text": value}
        yield Row(position, XmlRow(members), None, Place("line", element.line))
    if position < 0 and named and (others := [path for path in _surveyed(source).member_names if path[1:]]):
        raise UnreadableInput(f"The file has no element {quoted(source.row_path)}. Set row_path to {_listed(others)}.")


def _kind(path: Path) -> tuple[int, Path]:
    return len(path), path[-1:]


def _surveyed(source: Source) -> _Reader:
    list((reader := _Reader(source, None)).rows())
    return reader


def _row_path(survey: _Reader, expected: Collection[str]) -> Path:
    """Take the element that has the most expected columns, or else the outermost one that repeats."""
    wanted, counts = set(map(plain_name, expected)), survey.counts
    matches = {path: len(wanted & set(map(plain_name, names))) for path, names in survey.member_names.items() if path}
    if any(matches.values()):
        best = [path for path in matches if matches[path] == max(matches.values())]
    elif repeated := [path for path in matches if counts[path] > max(counts[path[:-1]], 1)]:
        best = [path for path in repeated if len(path) == min(map(len, repeated))]
        # The one order of a file has values of its own, beside the lines that repeat within it.
        best += [path[:-1] for path in best if path[2:] and len(survey.member_names[path[:-1]]) > 1]
    else:
        inner = [path for path in matches if path[1:]]
        best = [path for path in inner if len(path) == 2] or [path for path in matches if len(counts) > 1]
    # An element of the same name at another depth may be a row too, unless it lies within one or around one.
    best += [
        path
        for path in matches
        if best and path[-1] == best[0][-1] and path[-1] not in (*path[:-1], *best[0][:-1])
        if matches[path] or not any(matches.values())
    ]
    if len(set(map(_kind, best))) > 1:
        raise UnreadableInput(f"The file has several kinds of row. Set the option row_path to {_listed(best)}.")
    return best[0] if best else ()


def _listed(paths: list[Path]) -> str:
    return " or ".join(quoted("/".join(path)) for path in list(dict.fromkeys(paths))[:20])
