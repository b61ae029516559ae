"""Checked records enter one entity's buffer, merged over whatever it holds for their keys."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from app.ingest.buffering.aliases import under_own_keys, under_remaining_keys
from app.ingest.buffering.merging import merge
from app.ingest.versions.newer_posts import NewerPosts
from app.ingest.versions.versioning import Versioning, is_needed
from app.records.batches import PAGE_BYTES, batches
from app.records.codes import Code
from app.records.incoming import NO_POSTER, MergedRecord, Origin, Poster, ValidatedRecord
from app.records.problems import Problem
from app.store import Connection, entities, key_tables
from app.store.buffer import buffer, holds, small_posts
from app.store.buffer.buffer import Buffered, Head, Selection
from app.store.entities import Entity
from app.store.keys import snapshots, versions
from app.systems import System


@dataclass
class Added:
    """`corrects` tells that a waiting or failed record was posted again. `removed` are keys that a list left out.

    `posts` are the records under the keys that they were stored with, and `held` has the doubts of each held key.
    """

    accepted: int
    new_keys: int
    corrects: bool
    refused: list[tuple[ValidatedRecord, Problem]]
    posts: Sequence[ValidatedRecord]
    stale: int | None = None
    removed: list[str] | None = None
    held: dict[str, list[Problem]] = field(default_factory=dict)


@dataclass
class EntityBuffer:
    """A change leaves the counts in `entity` out of date, so each change needs an instance of its own."""

    connection: Connection
    system: System
    entity: Entity
    poster: Poster = NO_POSTER

    def add(self, records: list[ValidatedRecord], *, in_snapshot: bool, allowed: frozenset[str] = frozenset()) -> Added:
        connection, system, entity, poster = self.connection, self.system, self.entity, self.poster
        posted, records = len(records), under_own_keys(connection, system, entity, records)
        newer_posts = NewerPosts(connection, system, entity, poster)
        records = newer_posts.without_merged_since(records) if poster.is_replay and entity.has_aliases else records
        records = under_remaining_keys(connection, system, entity, records, in_snapshot=in_snapshot)
        if entity.has_snapshots:
            remaining = (record.origin.merged_into for record in records if record.origin)
            keys = (record.key for record in records if not record.children)
            snapshots.note_keys(connection, entity.id, chain(keys, filter(None, remaining)))
        own = records
        records = newer_posts.without_overwritten(records) if poster.is_replay else records
        if not is_needed(entity, records):
            added = self._store(records)
            added.stale, added.posts = posted - len(records) or None, own
            newer_posts.note(records)
            return added
        versioning = Versioning(connection, system, entity, allowed.union(system.options_for(entity.name).allow))
        added = self._store(versioning.posts_for(records, in_snapshot=in_snapshot))
        newer_posts.note([*records, *versioning.removals])
        versioning.save(but_for={record.key for record, _ in added.refused})
        added.accepted -= len(versioning.removed)
        added.refused += versioning.refused
        added.posts = [*own, *versioning.removals] if poster.turns else own  # An event shows what its list removed.
        stale = versioning.stale + posted - len(records)
        added.stale = stale if posted > len(records) or any(record.version is not None for record in records) else None
        added.removed = versioning.removed if any(record.children for record in records) else None
        return added

    def remove(self, origins: dict[str, Origin], *, are_mapped: bool) -> None:
        """Delete the keys that a snapshot lacks."""
        versioning, keys = Versioning(self.connection, self.system, self.entity, frozenset()), list(origins)
        deletes = [replace(delete, origin=origins[delete.key]) for delete in versioning.deletes_for(keys)]
        versioning.save(but_for=())
        NewerPosts(self.connection, self.system, self.entity, self.poster).note(deletes)
        if are_mapped:
            self._store(deletes)
        else:  # A delete of a key with no row would look for a row to match, so its record just leaves the buffer.
            versions.confirm(self.connection, self.entity.id, keys)
            key_tables.discard(self.connection, self.entity.id, Selection(keys=keys))

    def add_around(self, key: str, older: list[ValidatedRecord], newer: list[ValidatedRecord], sequence: int) -> None:
        """Put posts before and after the key's buffered record. With an old `sequence`, the present run takes it."""
        rows = buffer.fetch(self.connection, self.entity.id, [key])
        fields, options = self.system.validator(self.entity.name).fields, self.system.options_for(self.entity.name)
        posts = [*older, *map(_as_post, rows), *newer]
        merged, _ = merge(fields, None, posts, sys.maxsize, deletes_replace=options.perform_deletes)
        sequence = max([sequence, *(row.sequence for row in rows)])
        buffer.replace(self.connection, self.entity.id, sequence, [merged], self.poster)
        self._hold([merged.record])
        changes = Counter[str](pending=1)
        changes.subtract(row.state for row in rows)
        entities.advance(self.connection, self.entity.id, changes)

    def _store(self, records: list[ValidatedRecord]) -> Added:
        connection, entity, poster = self.connection, self.entity, self.poster
        keys = dict.fromkeys([record.key for record in records])
        heads = buffer.heads(connection, entity.id, keys)
        sequence, too_large = entity.last_sequence + 1, list[ValidatedRecord]()
        if not heads and len(keys) == len(records):
            buffer.insert(connection, entity.id, sequence, records, poster)
            changes, held = Counter(pending=len(records)), self._hold(records)
        else:
            changes, held = Counter(), {}
            for merges in self._merges(records, heads, too_large):
                buffer.replace(connection, entity.id, sequence, merges, poster)
                held |= self._hold(merged.record for merged in merges)
                sequence += len(merges)
                changes["pending"] += len(merges)
                changes.subtract(heads[merged.record.key].state for merged in merges if merged.record.key in heads)
            of_large_posts = (key for key, head in heads.items() if head.state == "pending" and not head.small_sequence)
            small_posts.unmark(connection, entity.id, list(of_large_posts) if poster.is_small else [])
        entities.advance(connection, entity.id, Counter({**changes, "last_sequence": len(records)}))
        refused = [(record, _too_large(self.system)) for record in too_large]
        corrects = changes["waiting"] + changes["failed"] < 0
        return Added(len(records) - len(refused), len(keys) - len(heads), corrects, refused, records, held=held)

    def _hold(self, records: Iterable[ValidatedRecord]) -> dict[str, list[Problem]]:
        origins = {
            record.key: origin for record in records if (origin := record.origin) and origin.warnings and origin.doubts
        }
        holds.save(self.connection, self.entity, origins)
        return {key: origin.doubts for key, origin in origins.items()}

    def _merges(
        self, records: list[ValidatedRecord], heads: dict[str, Head], too_large: list[ValidatedRecord]
    ) -> Iterator[list[MergedRecord]]:
        """Merge a page at a time, since what is buffered for a few small posts may be large."""
        fields, options = self.system.validator(self.entity.name).fields, self.system.options_for(self.entity.name)
        most_bytes, deletes_replace = self.system.limits.record_bytes, options.perform_deletes
        by_key: dict[str, list[ValidatedRecord]] = {}
        for record in records:
            by_key.setdefault(record.key, []).append(record)
        for keys in batches(by_key, len(by_key), PAGE_BYTES, lambda key: heads[key].size if key in heads else 0):
            buffered = {
                row.key: MergedRecord(_as_post(row), row.inherited)
                for row in buffer.fetch(self.connection, self.entity.id, filter(heads.__contains__, keys))
            }
            merges = []
            for key in keys:
                posts = by_key[key]
                merged, left_out = merge(fields, buffered.get(key), posts, most_bytes, deletes_replace=deletes_replace)
                too_large += left_out
                if len(left_out) < len(posts):
                    merges.append(merged)
            yield merges


def _as_post(row: Buffered) -> ValidatedRecord:
    return ValidatedRecord.of(row.key, row.text.encode(), row.is_delete, row.origin)


def _too_large(system: System) -> Problem:
    detail = (
        f"Merged over what is buffered for its key, the record would exceed the limit of "
        f"{system.limits.record_bytes:,} bytes. Deliver or discard the buffered one first."
    )
    return Problem(Code.RECORD_TOO_LARGE, detail)
