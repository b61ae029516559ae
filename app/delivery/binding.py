"""An admin gives keys the rows that they are to write, outside any run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.delivery.identify.match_choice import taken_by_other
from app.delivery.locate.finder import RowFinder
from app.delivery.locate.locator import Locator
from app.delivery.locate.owners import Owners
from app.delivery.locate.value_finder import guid_fault, guid_lookups
from app.files.sources import Row, row_problem
from app.ingest.addresses import not_shared, unshared_guids
from app.ingest.identity import identity_change
from app.ingest.refusals import IngestRefused, Rejection
from app.meadow.cancellation import Cancellation
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.identity.keys import ADDRESS_MARK, addressed_guid, canonical_key, reference_key
from app.records.options import LONGEST_GUID
from app.records.problems import BadRecord, Problem, quoted
from app.records.values.nulls import is_blank
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import guid_map, wakeups
from app.store.keys.guid_map import BOUND, Entry
from app.store.keys.holders import Holder, holders
from app.systems import System

FIELDS = ("key", "guid", "id", "deleted")  # The map's export has the same, so it can be put back.

_LONGEST_ID = 18


class _Binding(NamedTuple):
    source: Row
    key: str
    guid: str | None
    id: int | None


@dataclass(frozen=True)
class Bound:
    bound: int
    rejected: list[Rejection]


class Binder:
    """Call `read`, `look_up` and `store` in turn. Without `partial`, one bad row stores nothing."""

    def __init__(self, system: System, entity: str, *, partial: bool, confined: bool) -> None:
        self._system, self._entity, self._options = system, entity, system.options_for(entity)
        self._partial, self._confined = partial, confined
        self._bindings: dict[str, _Binding] = {}
        self._rows: dict[str, MeadowRow] = {}
        self._guid_faults: dict[str, Problem] = {}  # They quote the GUID, so they wait until the row is permitted.
        self._rejected: list[Rejection] = []

    @property
    def keys(self) -> Collection[str]:
        return self._bindings.keys()

    def read(self, rows: Iterable[Row]) -> None:
        for source in rows:
            if source.position >= (most := self._system.limits.records_per_request):
                raise IngestRefused("too_many_records", f"A request may hold {most:,} rows. Send them in parts.")
            try:
                binding = self._binding(source)
            except BadRecord as bad:
                self._reject(source, bad.problem)
                continue
            # An export lists these too, and they name their rows themselves.
            if addressed_guid(binding.key) is not None:
                continue
            if binding.key in self._bindings:
                detail = f"The key {quoted(binding.key)} is listed twice."
                self._reject(source, Problem(Code.INVALID_KEY, detail, "key"))
            else:
                self._bindings[binding.key] = binding

    async def look_up(self) -> RowFinder:
        """Raises `BadRecord` for an entity that Meadow lacks."""
        finder = await Locator(self._system, Cancellation()).finder(self._system.name, self._entity)
        bindings = self._bindings
        by_id = await finder.reader.by_ids(binding.id for binding in bindings.values() if binding.id)
        named = await finder.reader.by_guids(
            binding.guid for binding in bindings.values() if binding.guid and not binding.id
        )
        lookups = {**named, **await guid_lookups(finder, by_id.values())}
        for key, binding in bindings.items():
            row = by_id.get(binding.id) if binding.id else named[binding.guid].best() if binding.guid in named else None
            if row is None or binding.guid not in (None, row.guid):
                self._reject(binding.source, self._no_row(binding))
                continue
            self._rows[key] = row
            if fault := guid_fault(finder.schema, row, lookups):
                self._guid_faults[key] = fault
        return finder

    def store(self, connection: Connection, finder: RowFinder) -> Bound:
        system, key_fields = self._system.name, sorted(self._options.key_fields)
        entity = entities.find(connection, system, self._entity)
        entity = entity or entities.create(connection, system, self._entity, key_fields)
        if change := identity_change(entity, self._options):
            raise IngestRefused("identity_changed", change)
        guid_map.lock_guids(connection, entity.name)
        rows, old = self._permitted(connection, entity), guid_map.by_keys(connection, entity.id, self._rows)
        self._rejected.sort(key=lambda rejection: rejection.index)
        if self._rejected and not self._partial:
            raise IngestRefused.of(self._rejected)
        moving = [
            key for key, row in rows.items() if key not in old or (old[key].guid, old[key].id) != (row.guid, row.id)
        ]
        if entries := [_bound(key, rows[key]) for key in moving]:
            guid_map.forget_keys(connection, entity.id, moving)
            guid_map.save(connection, entity, entries)
            entities.change(connection, entity.id, guid_prefix=finder.rule.prefix, has_matches=True)
            wakeups.tell_children(connection, entity, entries)
            wakeups.wake_keys(connection, entity.id, moving)
        return Bound(len(rows), self._rejected)

    def _binding(self, source: Row) -> _Binding:
        if problem := row_problem(source):
            raise BadRecord.of(problem)
        given = {plain_name(name): value for name, value in source.value.items() if not is_blank(value)}
        if unknown := given.keys() - FIELDS:
            raise BadRecord(Code.UNKNOWN_FIELD, f"There is no field {quoted(min(unknown))}. Give key, and guid or id.")
        if "key" not in given or not given.keys() & {"guid", "id"}:
            raise BadRecord(Code.MISSING_KEY, "Give a key, and the guid or the id of its row.")
        is_address = given["key"] == f"{ADDRESS_MARK}{given.get('guid')}"
        key = given["key"] if is_address else reference_key(given["key"], self._options.key_fields, "key")
        guid, row_id = (canonical_key(given[name], name) if name in given else None for name in ("guid", "id"))
        if len(key) > (longest := self._system.limits.key_length):
            raise BadRecord(Code.KEY_TOO_LONG, f"The key has {len(key):,} characters; the limit is {longest:,}.", "key")
        if guid and len(guid) > LONGEST_GUID:
            raise BadRecord(Code.INVALID_GUID, f"A GUID has at most {LONGEST_GUID} characters.", "guid")
        if row_id and not (row_id.strip().isdecimal() and len(row_id) <= _LONGEST_ID and int(row_id)):
            raise BadRecord(Code.INVALID_VALUE, f"id is {quoted(given['id'])}, which is not an ID.", "id")
        return _Binding(source, key, guid, int(row_id) if row_id else None)

    def _permitted(self, connection: Connection, entity: Entity) -> dict[str, MeadowRow]:
        """A row may pass from one key to another in one request, as when two keys swap theirs."""
        guids = {row.guid for row in self._rows.values()}
        unshared = unshared_guids(connection, self._system, entity.name, guids) if self._confined else set()
        for key, row in list(self._rows.items()):
            binding, problem = self._bindings[key], self._guid_faults.get(key)
            if row.guid in unshared:
                problem = not_shared(self._system, binding.guid or row.id, "guid" if binding.guid else "id")
            if problem:
                self._reject(binding.source, problem)
                del self._rows[key]
        held = [holder for holder in holders(connection, entity.name, guids) if holder.excludes(entity.id)]
        while refused := self._first_refused(entity, held):  # A refused key keeps its row, which may refuse another.
            for key, problem in refused.items():
                self._reject(self._bindings[key].source, problem)
                del self._rows[key]
        return self._rows

    def _first_refused(self, entity: Entity, held: Sequence[Holder]) -> dict[str, Problem]:
        owners, refused = Owners(entity.id, {}), {}
        for holder in held:
            if holder.key not in self._rows or self._rows[holder.key].guid == holder.guid:
                owners.add(holder)
        for key, row in self._rows.items():
            if problem := taken_by_other(key, row, owners, BOUND):
                refused[key] = problem
            else:
                owners.add(Holder(entity.id, key, row.guid, "bound"))
        return refused

    def _no_row(self, binding: _Binding) -> Problem:
        named = [f"{name} {quoted(value)}" for name, value in (("ID", binding.id), ("GUID", binding.guid)) if value]
        return Problem(Code.NO_MATCH, f"No row of {self._entity} has the {' and the '.join(named)}.")

    def _reject(self, source: Row, problem: Problem) -> None:
        self._rejected.append(Rejection.of(source.as_record(self._entity), problem))


def _bound(key: str, row: MeadowRow) -> Entry:
    return Entry(key, row.guid, row.id, row.deleted, matched_by=BOUND, deleted_by_other=row.deleted, tie="bound")
