"""Gives each table of the sources to the mappings whose `From` fits its name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from glob import escape

from app.files.errors import UnreadableInput
from app.mapping.cascade import Mapping
from app.mapping.headers import listed
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.holds import FEW
from app.records.incoming import IncomingRecord
from app.records.problems import quoted, storable
from app.sources.containers import Location, Part, Reading, is_container

_KEYS_COMPARED = 1000
_MOST_NAMED = 10


class Pairing:
    """It serves all the sources of one push that share these mappings, each of which has a `From`."""

    def __init__(self, mappings: Sequence[Mapping], reading: Reading) -> None:
        self._mappings, self._reading = mappings, reading
        self._unused = list(mappings)
        self._names: list[str] = []
        self._unread: list[str] = []
        self._has_container = False

    def pairs(self, location: Location, opened: ExitStack) -> Iterator[tuple[Part, list[Mapping]]]:
        """A workbook counts as its sheets if any of them fits, and else as one table under the file's name."""
        self._has_container |= is_container(location)
        schemas = {(mapping.source_pattern or "").rpartition(".")[0].casefold() for mapping in self._mappings}
        labels: dict[str, str] = {}
        for whole in opened.enter_context(self._reading.parts(location, schemas)):
            sheets = self._reading.sheets(whole) if whole.is_workbook else []
            for part in sheets if any(map(self._fitting, sheets)) else [whole]:
                self._names += [part.name] if part.name else []
                if fitting := self._fitting(part):
                    if (twin := labels.setdefault(plain_name(part.name or ""), part.label)) != part.label:
                        raise UnreadableInput(f"{twin} and {part.label} have one name, and one may be old. Remove it.")
                    self._unused = [mapping for mapping in self._unused if mapping not in fitting]
                    yield part, fitting
                else:
                    self._unread.append(part.label)

    def check_all_found(self) -> None:
        """Single files may be pushed without the others."""
        if self._unused and (self._has_container or len(self._unused) == len(self._mappings)):
            mapping, there = self._unused[0], f"only {listed(self._names)}" if self._names else "nothing to read"
            raise UnreadableInput(
                f"A mapping of {mapping.entity} reads from {quoted(mapping.source_pattern)}, but there is {there}. "
                "Nothing was stored. Add that source, correct From, or use only the other mappings, as with --mapping."
            )

    def warnings(self) -> list[MappingWarning]:
        more = f" and {len(self._unread) - _MOST_NAMED:,} more" if self._unread[_MOST_NAMED:] else ""
        detail = storable(
            f"No mapping's From fits these, so they were not read: {'; '.join(self._unread[:_MOST_NAMED])}{more}."
        )
        return [MappingWarning("", Code.UNREAD_SOURCE, None, detail, len(self._unread))] if self._unread else []

    def _fitting(self, part: Part) -> list[Mapping]:
        return [mapping for mapping in self._mappings if _fits(mapping.source_pattern, part.name)]


def check_entities_whole(used: Sequence[Mapping], expected: Sequence[Mapping]) -> None:
    """A snapshot of only some of an entity's sources would delete the rows of the others."""
    fed = {(mapping.entity, mapping.source_pattern) for mapping in used}
    for mapping in expected:
        if mapping.entity in dict(fed) and (mapping.entity, mapping.source_pattern) not in fed:
            detail = f"{mapping.entity} also comes from {quoted(mapping.source_pattern)}, whose rows this would delete."
            raise UnreadableInput(f"{detail} Nothing was pushed. Add that source, or leave out --snapshot.")


class Overlaps:
    """Files for one mapping are the parts of one export. If they have mostly the same keys, they are two exports."""

    def __init__(self) -> None:
        self._first_keys = defaultdict[tuple[Mapping, ...], dict[str, set[tuple[str, ...]]]](dict)

    def checked(
        self, label: str, mappings: Sequence[Mapping], records: Iterable[IncomingRecord]
    ) -> Iterator[IncomingRecord]:
        keys, earlier = set[tuple[str, ...]](), self._first_keys[tuple(mappings)]
        for record in records:
            fields, name = record.record, f"GUID{record.entity}"
            if len(keys) < _KEYS_COMPARED and isinstance(fields, dict) and name in fields:
                keys.add((str(fields[name]), *sorted(fields)))  # Files with other fields complete each other.
            yield record
        for other, its in earlier.items():
            if 2 * len(keys & its) > max(min(len(keys), len(its)), FEW):
                raise UnreadableInput(
                    f"{other} and {label} have mostly the same keys, so one seems to be an older export, which would "
                    "bring back old values and deleted rows. Nothing was stored. Push only the newer."
                )
        earlier[label] = keys


def _fits(pattern: str | None, name: str | None) -> bool:
    if not (pattern and name):
        return False
    return fnmatchcase(name.strip().casefold(), "*".join(map(escape, pattern.strip().casefold().split("*"))))
