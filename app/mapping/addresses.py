"""Addresses such as `Record.pets[1].name`: reading a row by one, and building a nested record by one."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from app.mapping.errors import BadMapping
from app.records.jsonio import Record
from app.records.problems import quoted

Path = tuple[str | int, ...]

# While it is mapped, a row holds the solvers' item and variables, the item of `Each` and the headers under these names.
UNIQUENESS, VARIABLES, ITEM, HEADERS = "_GUIDUniqueness", "_Variables", "_Item", "_Headers"

_STEP = re.compile(r"""\["([^"]*)"\]|\['([^']*)'\]|\[([0-9]{1,18})\]|(?:^|\.)([^.\[]+)""")
_DEEPEST = 32
_ITEM_ROOT = re.compile(r"Item(?=$|[.\[:])")
_HEADERS_ROOT = re.compile(r"Headers(\.[\w-]+)")
_LAST_OUTPUT_INDEX = 255


@dataclass(frozen=True, slots=True)
class Address:
    """`path` starts inside the row. `name` is the whole address read as one column's name, such as `No.`."""

    path: Path
    name: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (str(self.path[0]), self.name) if self.path else (self.name,)

    def read(self, row: Record) -> Any:
        value = self.follow(row)
        return row.get(self.name) if value is None and self.path != (self.name,) else value

    def holder(self, row: Record) -> Any:
        """Return the object or list from which the last step reads."""
        return follow(row, self.path[:-1])

    def is_null(self, row: Record) -> bool:
        """A value that is absent does not count as null."""
        holder, name = self.holder(row), str(self.path[-1]) if self.path else self.name
        return isinstance(holder, dict) and holder.get(name, "") is None

    def is_absent(self, row: Record) -> bool:
        """What lies within a null is null too, and not absent."""
        holder: object = row
        for step in map(str, self.path or (self.name,)):
            if isinstance(holder, dict) and step not in holder:
                return self.name not in row
            if (holder := _step(holder, step)) is None:
                break
        return False

    def runs_into_a_value(self, row: Record) -> bool:
        """Detect a path that reads within a text or number, as when a sender gives an ID in place of an object."""
        holder: object = row
        for step in self.path[:-1]:
            if not isinstance(holder := _step(holder, str(step)), dict | list):
                return holder not in (None, "") and self.name not in row
        return False

    def follow(self, row: Record) -> Any:
        """Read by `path` alone, as meadow-integration does."""
        if len(self.path) == 1:
            return row.get(str(self.path[0]))
        return follow(row, self.path) if self.path else None


class Read(NamedTuple):
    """An address that a template or a formula reads."""

    address: Address
    has_default: bool = False


def follow(value: object, path: Path) -> Any:
    for step in path:
        value = _step(value, str(step))
    return value


def with_list_at(value: Any, path: Path) -> Any:
    """XML cannot tell a list of one from its item, so the mapping says where it expects a list."""
    if not path:
        return value if isinstance(value, list) else [] if value in (None, "") else [value]
    if isinstance(value, list):
        return [with_list_at(item, path[1:]) if index == path[0] else item for index, item in enumerate(value)]
    is_there = isinstance(value, dict) and path[0] in value
    return value | {path[0]: with_list_at(value[path[0]], path[1:])} if is_there else value


def parse_path(text: str) -> Path:
    """Text that is not a path gives an empty one."""
    steps: list[str | int] = []
    at = 0
    while at < len(text):
        if not (step := _STEP.match(text, at)):
            return ()
        steps.append(int(step[3]) if step[3] else step[1] or step[2] or step[4] or "")
        at = step.end()
    return tuple(steps)


def record_address(text: str) -> Address | None:
    if not text.startswith(("Record.", "Record[")):
        return None
    rest = text.removeprefix("Record")
    path = parse_path(rest)
    return Address(path, str(path[0]) if len(path) == 1 else rest.removeprefix("."))


def within_row(text: str, has_item: bool) -> str:
    """An address that starts at Item or Headers is spelled as the row holds it."""
    if header := _HEADERS_ROOT.match(text):
        return f"Record.{HEADERS}{header[1].lower()}{text[header.end() :]}"
    return f"Record.{ITEM}{text.removeprefix('Item')}" if has_item and _ITEM_ROOT.match(text) else text


def _step(holder: object, step: str) -> object:
    if isinstance(holder, dict):
        return holder.get(step)
    if not isinstance(holder, list):
        return None
    if step == "length":
        return len(holder)
    is_index = step.isascii() and step.isdigit() and len(step) < 19
    return holder[int(step)] if is_index and int(step) < len(holder) else None


def output_path(field: str) -> Path:
    path = parse_path(field)
    if not path or isinstance(path[0], int):
        raise BadMapping(f"With ManyfestAddresses, the field {quoted(field)} must be an address such as A.B or L[2].")
    if len(path) > _DEEPEST or any(isinstance(step, int) and step > _LAST_OUTPUT_INDEX for step in path):
        raise BadMapping(f"The field {quoted(field)} goes beyond {_DEEPEST} levels or the index {_LAST_OUTPUT_INDEX}.")
    return path


def write(record: Record, path: Path, value: object) -> bool:
    """Return False if the path runs into a value of another shape."""
    holder: Any = record
    for depth, step in enumerate(path, 1):
        if type(holder) not in ((list,) if isinstance(step, int) else (dict,)):
            return False
        if isinstance(step, int):
            holder.extend({} for _ in range(step + 1 - len(holder)))
        present = holder[step] if isinstance(step, int) else holder.get(step, {})
        if depth == len(path):
            if present and isinstance(present, dict | list):
                return False
            holder[step] = value
        elif present == {}:
            holder[step] = [] if isinstance(path[depth], int) else {}
        holder = holder[step]
    return True
