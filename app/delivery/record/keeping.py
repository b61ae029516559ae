"""Stores the content of what was delivered: each key's kept record, and a row of history for each write."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled, Result, Taken
from app.delivery.record import key_versions
from app.records.batches import batches
from app.records.codes import Code
from app.records.fields import Fields
from app.records.holds import DELETE_DOUBTS
from app.records.jsonio import decode, to_text
from app.records.kept import Kept, Undo
from app.records.limits import MIB
from app.records.options import loose_name
from app.records.problems import Problem
from app.store import Connection
from app.store.engine.clock import now
from app.store.keys import history, kept, wakeups
from app.store.keys.history import NewWrite
from app.store.keys.key_sets import erased_keys
from app.store.keys.versions import NONE_KNOWN

_NOTHING = Kept()
_NEVER_LIVE = '{"Deleted":1}'  # A revert must not restore a row whose create was never confirmed.
_BYTES_AT_ONCE = MIB  # Each record is copied several times on its way into the database.
_NOT_KEPT = "The detail is not kept, since KeepRecords is false."
_WITHOUT_VALUES = {
    *DELETE_DOUBTS,
    Code.CHILDREN_LEFT,
    Code.TRUNCATED,
    Code.UNKNOWN_FIELD,
    Code.DUPLICATE_FIELD,
    Code.RAW_ID,
    Code.DUPLICATE_GUID,
    Code.GUID_CHANGED,
    Code.ROW_GONE,
    Code.GUID_NOT_BOUND,
    Code.MATCHED,
    Code.MERGED,
    Code.MATCH_MOVED,
}


class Keeper:
    def __init__(self, target: Target, run_id: str) -> None:
        self._entity, self._options, self._run_id = target.entity, target.options.adapter, run_id
        self._soft_deletes = target.finder.schema.soft_deletes
        self._fields = Fields(target.entity.name, self._options)

    def keep(self, connection: Connection, results: Sequence[Result]) -> None:
        done = [result for result in results if result.is_final and (result.record or self._may_move_versions(result))]
        for batch in batches(done, len(done), _BYTES_AT_ONCE, lambda result: result.taken.size):
            self._keep(connection, batch)

    def _keep(self, connection: Connection, results: Sequence[Result]) -> None:
        known = [result.key for result in results if result.record and self._builds_on_kept(result.taken)]
        old = kept.by_keys(connection, self._entity.id, known) if known else {}
        new, writes, at = {}, [], now(connection)
        versions = key_versions.before_results(connection, self._entity, results)
        erased = self._still_erased(connection, [result.taken for result in results if result.record])
        for result in results:
            before = after = old.get(result.key, _NOTHING)
            if result.record:
                after = self._kept_after(before, result.record) if self._options.keep_records else _NOTHING
            if after != before:
                new[result.key] = after
            is_noted = result.taken.reverted or result.key in versions
            if self._options.history_days and (result.is_write or (is_noted and result.taken.entry)):
                write = self._write(result, before, after, versions.get(result.key), at)
                writes.append(self._bare(write, result) if result.taken.is_delete and result.key in erased else write)
        kept.save(connection, self._entity.id, new, old)
        if reverted := {result.key: result.taken.reverted.kept for result in results if result.taken.reverted}:
            key_versions.put_back(connection, self._entity, self._fields, results)
            key_versions.rejoin_lists(connection, self._entity, reverted)
        history.add(connection, self._entity, self._run_id, writes)
        if unsure := [result.key for result in results if _may_have_old_links(result, new.get(result.key), old)]:
            wakeups.check_links_of(connection, self._entity.id, unsure)

    def _may_move_versions(self, result: Result) -> bool:
        return self._entity.has_versions and result.outcome == "unchanged" and result.taken.is_buffered

    def _bare(self, delete: NewWrite, result: Result) -> NewWrite:
        """A plain soft delete says only that the row was live, which a revert needs. Any other holds its values."""
        is_plain = self._soft_deletes and not (result.landed or (result.record and result.record.values))
        bare = delete._replace(warnings=None)
        return bare if is_plain else bare._replace(sent=None, before=None, undo=None)

    def _still_erased(self, connection: Connection, delivered: Sequence[Taken]) -> set[str]:
        """A key whose new record has been delivered is kept like any other again."""
        if not erased_keys.has_any(connection, self._entity.id):
            return set()
        posted_again = (taken.key for taken in delivered if taken.is_buffered and not taken.is_delete)
        erased_keys.remove(connection, self._entity.id, posted_again)
        return erased_keys.among(connection, self._entity.id, (taken.key for taken in delivered))

    def _builds_on_kept(self, taken: Taken) -> bool:
        """Only a key in the map has a kept record, and a plain soft delete leaves it as it is."""
        is_plain_delete = taken.is_delete and self._soft_deletes and not taken.reverted
        return taken.entry is not None and not (is_plain_delete and self._options.keep_records)

    def _kept_after(self, before: Kept, record: Marshaled) -> Kept:
        taken, linked = record.taken, record.linked
        if taken.reverted:
            return taken.reverted.kept
        if taken.entry and taken.entry.tie == "relinked":  # So the history has the link's parent, for a revert.
            return _NOTHING
        if taken.is_delete:  # A row that is only marked as deleted keeps its values, and has them again if restored.
            return before if self._soft_deletes else _NOTHING
        # A hook may have put a value of its own in place of a parent's ID.
        links = {
            name: parent for name, parent in linked.links.items() if record.values.get(name) == linked.values[name]
        }
        values = record.values
        if added := record.from_kept:  # We keep these already, though a parent may have another ID by now.
            links |= {name: parent for name, parent in before.links.items() if name in added}
            values = {name: value for name, value in values.items() if name not in added or name in links}
        after = before.with_values(values, links)
        if after.on_restore:
            after = replace(after, on_restore={})
        return after.with_post(self._fields, decode(taken.text)) if taken.text else after

    def _write(self, result: Result, before: Kept, after: Kept, versions: str | None, at: float) -> NewWrite:
        taken, record = result.taken, result.record
        entry, in_flight = result.entry or taken.entry, result.entry_before or taken.entry
        assert entry is not None and in_flight is not None
        sent = undo = None
        if self._options.keep_records:
            values = record.values if record and result.is_write else {}
            values = result.landed | values if result.landed else values
            sent = to_text(values | {"Deleted": True} if taken.is_delete else values)
        is_plain_create = result.outcome == "created" and before is _NOTHING and versions in (None, NONE_KNOWN)
        if (sent or versions) and (taken.reverted or not is_plain_create):
            way_back = replace(
                Undo.between(before if sent else _NOTHING, after),
                drift=in_flight.drift,
                matched=in_flight.is_new_match,
                unmatched=entry.matched_by if taken.reverted and taken.reverted.unmatches else None,
                versions=(versions,) if versions else None,
                hash=taken.entry.hash if taken.entry and not in_flight.drift else None,
                stated=self._stated(result),
            )
            undo = to_text(way_back)
        held = _NEVER_LIVE if result.outcome == "deleted" and in_flight.is_new and sent else in_flight.before
        return NewWrite(
            entry.key,
            entry.guid,
            entry.id,
            at,
            result.outcome if result.is_write else "unchanged",
            sent,
            held if result.is_write else None,
            to_text(result.warnings) if result.warnings and result.is_write else None,
            undo,
            entry.matched_by,
            taken.reverted.run_id if taken.reverted else None,
            None,
            taken.request_id,
            taken.position,
            taken.sequence,
        )

    def _stated(self, result: Result) -> list[str] | None:
        taken, record = result.taken, result.record
        if taken.reverted:
            return taken.reverted.forced
        if record and taken.entry and taken.entry.tie == "relinked":  # Nothing stays kept that it could come from.
            return list(record.values)
        if not (taken.is_buffered and record and result.is_write):
            return []
        added = set(record.from_kept)
        if unposted := set(map(self._fields.loose_target, taken.origin.from_kept)):
            added.update(column for column in record.values if loose_name(column) in unposted)
        return [*record.values.keys() - added, "Deleted"] if added else None


def without_content(result: Result) -> Result:
    """A warning may quote a value, which `KeepRecords` false forbids us to store."""

    def bare(problem: Problem) -> Problem:
        is_bare = problem.code in _WITHOUT_VALUES
        return dataclasses.replace(problem, detail=problem.detail if is_bare else _NOT_KEPT, parent=None)

    if result.problem and result.problem.holds:
        result = replace(result, problem=bare(result.problem))
    return replace(result, warnings=list(map(bare, result.warnings))) if result.warnings else result


def _may_have_old_links(result: Result, new: Kept | None, old: Mapping[str, Kept]) -> bool:
    """A deleted row does not follow its parents, and a repair may write a child before its parent is back."""
    record, entry = new or old.get(result.key), result.taken.entry
    if not (record and record.links and entry and result.is_write) or result.taken.is_delete:
        return False
    return entry.deleted or not all(record.values[column] for column in record.links)
