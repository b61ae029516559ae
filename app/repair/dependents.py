"""Whether other rows still need a row, or a key, that a revert would take away."""

import sys
from collections import defaultdict
from collections.abc import Collection, Sequence

from app.delivery.links.children import LinkColumn, link_columns
from app.delivery.run import Delivery
from app.meadow.value_lookup import MOST_ROWS
from app.records.codes import Code
from app.records.identity.keys import spellings
from app.records.problems import Parent, Problem, quoted
from app.repair.replay import Replay, State
from app.repair.reversal import FORCE
from app.repair.trail import read_trails
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, kept
from app.store.keys.guid_map import Entry
from app.store.keys.holders import links_to, own_holders


class Dependents:
    """The sets hold an entity's name and a key, and grow as the revert goes on."""

    def __init__(self, delivery: Delivery, not_reverted: set[tuple[str, str]]) -> None:
        self.not_reverted = not_reverted  # These rows have stayed, or have kept a link.
        self.unmerged = set[tuple[str, str]]()  # These keys cease to be aliases.
        self.merged_again = set[tuple[str, str]]()
        self._system, self._claim, self._locator = delivery.system, delivery.recorder.claim, delivery.state.locator
        self._read, self._columns = delivery.system.database.read, dict[int, list[LinkColumn]]()

    async def of_rows(self, entity: Entity, going: dict[int, Entry]) -> dict[str, Problem]:
        """Say why each of these rows, given by ID, must stay. Links that this revert is yet to undo do not count."""
        # The children of a merged key follow it.
        going = {at: entry for at, entry in going.items() if (entity.name, entry.key) not in self.merged_again}
        merged = await self._read(aliases.leading_to, entity, [entry.key for entry in going.values()])
        staying = [
            (entry, f"The key {quoted(alias)} has been merged into")
            for entry in going.values()
            for alias in merged.get(entry.key, ())
            if (entity.name, alias) not in self.unmerged
        ]
        parents_of = defaultdict[str, list[tuple[Entry, str]]](list)
        if entity.id not in self._columns:
            self._columns[entity.id] = [link async for link in link_columns(self._system, self._locator, entity)]
        for link in self._columns[entity.id]:
            unsure = await self._look(link, going, MOST_ROWS, staying, parents_of)
            await self._look(link, {row_id: going[row_id] for row_id in unsure}, sys.maxsize, staying, parents_of)
        found: dict[str, Problem] = {}
        for entry, cause in staying:  # The list grows, since a row that stays holds back its own parents.
            found.setdefault(entry.key, Problem(Code.CHANGED_SINCE, f"{cause} the row {quoted(entry.guid)}. {FORCE}"))
            staying += parents_of.pop(f"{entity.name} {entry.guid}", ())
        return found

    async def _look(
        self,
        link: LinkColumn,
        going: dict[int, Entry],
        most: int,
        staying: list[tuple[Entry, str]],
        parents_of: defaultdict[str, list[tuple[Entry, str]]],
    ) -> list[int]:
        """Returns the IDs of the parents that may have further children."""
        children, unsure = await link.children(going, most), []
        child = await self._read(entities.find, self._system.name, link.entity)
        guids = {row.guid for of_parent in children.values() for row in of_parent}
        held = await self._read(own_holders, child, guids) if child and guids else []
        keys = {holder.guid: holder.key for holder in reversed(held)}
        states = await self._states_to_come(child, keys.values()) if child and keys else {}
        for row_id, of_parent in children.items():
            for row in of_parent:
                # Another system's keys, which its GUIDs spell out, are not for every caller to see.
                cause = f"{link.entity} {quoted(keys[row.guid]) if row.guid in keys else f'with ID {row.id}'} links to"
                state = states.get(keys.get(row.guid, ""))
                cell = state.cells.get(link.column.name) if state else None
                if state is None or (state.is_live.value and (cell is None or cell.value == row_id)):
                    staying.append((going[row_id], cause))
                    break
                if not state.is_live.value:
                    parents_of[f"{link.entity} {row.guid}"].append((going[row_id], cause))
            else:
                unsure += [row_id] if len(of_parent) == most else []
        return unsure

    async def of_keys(self, entity: Entity, keys: Sequence[str]) -> set[str]:
        """Find the keys by which live rows of ours will still link once the revert is done."""
        names = {Parent(entity.system, entity.name, name): key for key in keys for name in spellings(key)}
        needed = set()
        for parent in await self._read(kept.with_children, names) if names else ():
            for child, columns in (await self._read(_live_links, parent)).items():
                states = await self._states_to_come(child, {key for key, _ in columns})
                for key, column in columns:
                    state = states.get(key)
                    if state is None or (state.is_live.value and state.kept[child.id, key].links.get(column) == parent):
                        needed.add(names[parent])
        return needed

    async def _states_to_come(self, child: Entity, keys: Collection[str]) -> dict[str, State]:
        """Foresee the rows that this revert is yet to deal with."""
        if child.system != self._system.name or not self._claim.request.covers(child.name):
            return {}
        keys = [key for key in keys if (child.name, key) not in self.not_reverted]
        trails = await self._read(read_trails, self._system, child, self._claim, keys)
        schema = (await self._locator.finder(child.system, child.name)).schema
        fields = self._system.validator(child.name).fields
        return {key: Replay(trail, schema, fields).now for key, trail in trails.items() if not trail.is_done}


def _live_links(connection: Connection, parent: Parent) -> dict[Entity, list[tuple[str, str]]]:
    known = {entity.id: entity for entity in entities.all_systems(connection)}
    found = defaultdict[Entity, list[tuple[str, str]]](list)
    for link in links_to(connection, [parent]):
        entry = guid_map.by_keys(connection, link.entity_id, [link.key]).get(link.key)
        if entry and not entry.should_be_deleted:
            found[known[link.entity_id]].append((link.key, link.column))
    return found
