"""Holds deletes that are too many, and inferred deletes of rows that live children link to."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

from app.delivery.links.parents import mapped_parents
from app.delivery.survey.scope import Scope
from app.records.codes import Code
from app.records.fields import plain_name, spell_out
from app.records.holds import too_many_deletes
from app.records.identity.keys import parent_key
from app.records.jsonio import decode
from app.records.problems import BadRecord, Parent, Problem, quoted
from app.records.values.nulls import is_null
from app.store import Connection, entities
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, kept
from app.store.keys.holders import links_to
from app.store.keys.kept import Link
from app.store.tables import IS_INFERRED
from app.systems import System

_MOST_NAMED = 5


async def survey_deletes(scope: Scope) -> None:
    """A budget of 0 says that the plan has found too many."""
    fraction = scope.options.max_delete_fraction
    if scope.step.delete_budget != 0:
        return
    count = await scope.read(holds.count_live_deletes, scope.entity.id, inferred_only=fraction is None)
    doubt = too_many_deletes(scope.entity.name, count, scope.entity.mapped, fraction)
    async for page in scope.pages(holds.IS_LIVE_DELETE if fraction is not None else holds.IS_LIVE_DELETE & IS_INFERRED):
        unheld = (record for record in page if not scope.doubts(record))
        await scope.hold((record, doubt) for record in unheld)


class Children:
    """Parents are written first, so it must be foreseen which children this run deletes, or links elsewhere."""

    def __init__(self, system: System, scopes: dict[int, Scope]) -> None:
        self._system, self._scopes = system, scopes

    async def survey(self, scope: Scope, survey_first: Callable[[Scope], Awaitable[None]]) -> None:
        """The hold lasts as long as the children do, so each run finds it anew."""
        name, known = plain_name(scope.entity.name), await scope.read(entities.all_systems)
        if not any(name in other.parents for other in known):
            return
        async for page in scope.pages(holds.IS_LIVE_DELETE):
            for child in self._scopes.values():
                if name in child.entity.parents:
                    await survey_first(child)
            while page:
                staying = await scope.read(self._note, scope, [row for row in page if not scope.doubts(row)], known)
                # A row that stays holds back its own parent, which may be in this entity and have been passed already.
                page = await scope.read(_deletes_of_parents, scope, staying) if scope.entity.is_own_parent else []

    def _note(self, connection: Connection, scope: Scope, deletes: list[Buffered], known: list[Entity]) -> list[str]:
        """Return the keys whose deletes are now held."""
        entries = guid_map.by_keys(connection, scope.entity.id, (record.key for record in deletes))
        names = aliases.names_of(connection, scope.entity, {key: entry.guid for key, entry in entries.items()})
        linked = kept.with_children(connection, (name for its_names in names.values() for name in its_names))
        by_id, held = {entity.id: entity for entity in known}, []
        for record in deletes:
            if record.key in scope.found or linked.isdisjoint(parents := names.get(record.key, ())):
                continue
            links = (link for link in links_to(connection, parents) if self._stays(connection, link, parents))
            if children := [(by_id[link.entity_id], link.key) for link in islice(links, _MOST_NAMED + 1)]:
                is_held = bool(record.origin and record.origin.inferred) and not scope.allows(Code.HAS_CHILDREN, record)
                scope.found[record.key].append(_problem(scope.entity, children, is_held))
                held += [record.key] if is_held else []
        return held

    def _stays(self, connection: Connection, link: Link, parents: Sequence[Parent]) -> bool:
        entry = guid_map.by_keys(connection, link.entity_id, [link.key]).get(link.key)
        if entry is None or not entry.is_live:
            return False
        child = self._scopes.get(link.entity_id)
        for record in buffer.fetch(connection, link.entity_id, [link.key]):
            if child and child.takes(record) and not child.doubts(record):
                if record.is_delete:
                    return not child.options.perform_deletes
                return not (child.options.perform_upserts and self._moves(connection, child, record, link, parents))
        return True

    def _moves(
        self, connection: Connection, child: Scope, record: Buffered, link: Link, parents: Sequence[Parent]
    ) -> bool:
        """A child whose new parent is unknown would wait, and so keep its old link."""
        for name, value in spell_out(decode(record.text)).items():
            if child.fields.target(name) != plain_name(link.column):
                continue
            if (reference := child.fields.reference(name)) is None or is_null(value, child.format_of(name)):
                return True
            if reference.match_field:
                old = kept.by_keys(connection, link.entity_id, [link.key])[link.key]
                return bool(old.record.get(name, value) != value)
            system = self._system.systems.get(reference.system or "", self._system)
            try:
                key = parent_key(reference, value, system.options_for(reference.entity).key_fields)
            except BadRecord:
                return False
            parent = Parent(parents[0].system, parents[0].entity, key)
            return parent not in parents and (reference.by_guid or self._will_exist(connection, parent))
        return False

    def _will_exist(self, connection: Connection, parent: Parent) -> bool:
        for scope in (scope for scope in self._scopes.values() if scope.entity.name == parent.entity):
            for record in buffer.fetch(connection, scope.entity.id, [parent.key]):
                if record.is_delete or (scope.takes(record) and not scope.doubts(record)):
                    return not record.is_delete
        return any(entry.is_live for _, entry in mapped_parents(connection, [parent]).values())


def _deletes_of_parents(connection: Connection, scope: Scope, keys: list[str]) -> list[Buffered]:
    links = (
        parent for child in kept.by_keys(connection, scope.entity.id, keys).values() for parent in child.links.values()
    )
    parents = mapped_parents(connection, [parent for parent in links if parent.entity == scope.entity.name]).values()
    buffered = buffer.fetch(connection, scope.entity.id, {entry.key for _, entry in parents if entry.is_live})
    return [record for record in buffered if record.is_delete and scope.takes(record)]


def _problem(parent: Entity, children: list[tuple[Entity, str]], is_held: bool) -> Problem:
    # Another system's keys are not for every caller to see.
    names = [
        f"{entity.name} {quoted(key)}" if entity.system == parent.system else f"another system's {entity.name}"
        for entity, key in children[:_MOST_NAMED]
    ]
    listed = ", ".join(dict.fromkeys(names)) + (" and more" if children[_MOST_NAMED:] else "")
    if is_held:
        return Problem(Code.HAS_CHILDREN, f"The row would be deleted, and these still link to it: {listed}.")
    return Problem(Code.CHILDREN_LEFT, f"These still link to the deleted row: {listed}.")
