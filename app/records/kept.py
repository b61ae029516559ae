"""What we keep of a key's delivered records, how a delivery adds to it, and how that is undone."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from app.records.fields import Fields, is_redirect, plain_name, spell_out
from app.records.identity.rounded_keys import MARK
from app.records.jsonio import Record
from app.records.options import loose_name
from app.records.problems import Parent


class Kept(Struct, frozen=True, omit_defaults=True):
    """`record` is the posts, merged, with references as they were given. `values` is what they came to, by column.

    `links` has the parent of each column whose value is a parent's ID. After an erasure there is no `record`, and
    `values` has only those IDs.
    """

    record: Record = {}
    values: Record = {}
    links: dict[str, Parent] = {}
    # Another key has overwritten these columns of a shared row. They count again if that write is reverted.
    yielded: dict[str, tuple[Any, Parent | None]] = {}
    # The row is deleted, and still has reverted values in these columns. Whatever restores it sends these instead.
    on_restore: Record = {}

    def with_post(self, fields: Fields, post: Record) -> "Kept":
        newer = post
        if not _are_plain(tuple(post)):
            newer = {name: value for name, value in spell_out(post).items() if not _is_transient(name)}
        if not self.record.keys() <= newer.keys():
            replaced = set(map(fields.target, newer))
            newer = {name: value for name, value in self.record.items() if fields.target(name) not in replaced} | newer
        return Kept(newer, self.values, self.links, self.yielded, self.on_restore)

    def with_values(self, values: Record, links: Mapping[str, Parent]) -> "Kept":
        all_links, yielded = _without(self.links, values) | dict(links), _without(self.yielded, values)
        return Kept(self.record, self.values | values, all_links, yielded, self.on_restore)

    def with_columns_of(self, other: "Kept", columns: Collection[str], fields: Fields) -> "Kept":
        """Take all that `other` has, or lacks, of those columns."""
        loose = set(map(loose_name, columns))
        record = {name: value for name, value in self.record.items() if fields.loose_target(name) not in loose}
        record |= {name: value for name, value in other.record.items() if fields.loose_target(name) in loose}
        values = _without(self.values, columns) | _only(other.values, columns)
        return Kept(record, values, _without(self.links, columns) | _only(other.links, columns))

    def only_links(self) -> "Kept":
        return Kept({}, _only(self.values, self.links), self.links)

    def without(self, columns: Collection[str]) -> "Kept":
        return replace(self, values=_without(self.values, columns), links=_without(self.links, columns))

    def whole(self) -> "Kept":
        """Take back all that was yielded."""
        if not self.yielded:
            return self
        links = {column: parent for column, (_, parent) in self.yielded.items() if parent}
        return self.with_values({column: value for column, (value, _) in self.yielded.items()}, links)

    def beside(self, written: Record) -> "Kept":
        """Of a shared row's columns, only the last write counts. So yield those that differ, and take back the rest."""
        whole = self.whole()
        differing = {name for name, value in written.items() if whole.values.get(name, value) != value}
        columns = differing | (self.yielded.keys() - written.keys())
        yielded = {column: (whole.values[column], whole.links.get(column)) for column in columns}
        return replace(whole.without(columns), yielded=yielded)


class Undo(Struct, frozen=True, array_like=True):
    """The way back from one whole `Kept` to the one before. It holds only what changed."""

    replaced: Kept
    added: tuple[list[str], list[str], list[str]]  # The new names of the record, the values and the links.
    drift: str | None = None  # How the row differed from what we wanted, before the write.
    matched: bool = False  # The write was the one that gave the key a row which existed.
    unmatched: str | None = None  # The write undid such a one, which had matched by this.
    versions: tuple[str, ...] | None = None  # Only the first is used: the key's versions before the write.
    hash: str | None = None  # The entry's hash before the write.
    # These columns were asked for, and the others came from what we keep. "Deleted" stands for the row's being live or
    # deleted. So a repair has an empty list. None means all that was sent.
    stated: list[str] | None = None

    @classmethod
    def between(cls, old: Kept, new: Kept) -> Self:
        old, new = old.whole(), new.whole()
        pairs = ((old.record, new.record), (old.values, new.values), (old.links, new.links))
        replaced = Kept(*(_replaced(*pair) for pair in pairs))
        record, values, links = ([name for name in after if name not in before] for before, after in pairs)
        return cls(replaced, (record, values, links))

    def applied_to(self, kept: Kept) -> Kept:
        record, values, links = self.added
        return Kept(
            _without(kept.record, record) | self.replaced.record,
            _without(kept.values, values) | self.replaced.values,
            _without(kept.links, links) | self.replaced.links,
        )


def _is_transient(name: str) -> bool:
    """A post that says "Deleted": false has no more to say than one that leaves it out."""
    return name.startswith(MARK) or plain_name(name) == "deleted"


@lru_cache(maxsize=256)
def _are_plain(names: tuple[str, ...]) -> bool:
    return not any(_is_transient(name) or is_redirect(name) for name in names)


def _replaced(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in before.items() if name not in after or after[name] != value}


def _without(members: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if name not in names} if members else {}


def _only(members: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if name in names}
