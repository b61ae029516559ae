"""What we keep of a key's delivered records, how a delivery adds to it, and how that is undone."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from msgspec import Struct

from app.records.fields import Fields, is_redirect, plain_name, spell_out
from app.records.identity.rounded_keys import MARK
from app.records.jsonio import Record
from app.records.problems import Parent


class Kept(Struct, frozen=True):
    """`record` is the posts, merged, with references as they were given. `values` is what they came to, by column.

    `links` has the parent of each column whose value is a parent's ID. After an erasure there is no `record`, and
    `values` has only those IDs.
    """

    record: Record = {}
    values: Record = {}
    links: dict[str, Parent] = {}

    def with_post(self, fields: Fields, post: Record) -> "Kept":
        newer = post
        if not _are_plain(tuple(post)):
            newer = {name: value for name, value in spell_out(post).items() if not _is_transient(name)}
        if not self.record.keys() <= newer.keys():
            replaced = set(map(fields.target, newer))
            newer = {name: value for name, value in self.record.items() if fields.target(name) not in replaced} | newer
        return Kept(newer, self.values, self.links)

    def with_values(self, values: Record, links: Mapping[str, Parent]) -> "Kept":
        still_linked = {column: parent for column, parent in self.links.items() if column not in values}
        return Kept(self.record, self.values | values, still_linked | dict(links))

    def only_links(self) -> "Kept":
        return Kept({}, {column: self.values[column] for column in self.links}, self.links)

    def without(self, columns: set[str]) -> "Kept":
        return Kept(self.record, _without(self.values, columns), _without(self.links, columns))


class Undo(Struct, frozen=True, array_like=True):
    """The way back from one `Kept` to the one before. It holds only what changed."""

    replaced: Kept
    added: tuple[list[str], list[str], list[str]]  # The new names of the record, the values and the links.
    drift: str | None = None  # How the row differed from what we wanted, before the write.
    matched: bool = False  # The write was the one that gave the key a row which existed.
    unmatched: str | None = None  # The write undid such a one, which had matched by this.
    versions: tuple[str, str] | None = None  # The key's versions before the write, and a digest of those after it.
    hash: str | None = None  # The entry's hash before the write.

    @classmethod
    def between(cls, old: Kept, new: Kept, drift: str | None, matched: bool, unmatched: str | None) -> Self:
        pairs = ((old.record, new.record), (old.values, new.values), (old.links, new.links))
        replaced = Kept(*(_replaced(*pair) for pair in pairs))
        record, values, links = ([name for name in after if name not in before] for before, after in pairs)
        return cls(replaced, (record, values, links), drift, matched, unmatched)

    def applied_to(self, kept: Kept) -> Kept:
        record, values, links = self.added
        return Kept(
            _without(kept.record, set(record)) | self.replaced.record,
            _without(kept.values, set(values)) | self.replaced.values,
            _without(kept.links, set(links)) | self.replaced.links,
        )


def _is_transient(name: str) -> bool:
    """A post that says "Deleted": false has no more to say than one that leaves it out."""
    return name.startswith(MARK) or plain_name(name) == "deleted"


@lru_cache(maxsize=256)
def _are_plain(names: tuple[str, ...]) -> bool:
    return not any(_is_transient(name) or is_redirect(name) for name in names)


def undone(kept: Kept, steps: Iterable[Undo | None]) -> Kept:
    """A step that is None drops all of it."""
    for undo in steps:
        kept = undo.applied_to(kept) if undo else Kept()
    return kept


def _replaced(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in before.items() if name not in after or after[name] != value}


def _without(members: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if name not in names}
