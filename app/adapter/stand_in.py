"""What a dry run has in place of Meadow's answers and of the GUIDs that a real one would store."""

from collections.abc import Callable

from app.adapter.identity import Owners
from app.adapter.items import Item
from app.adapter.sender import confirm
from app.adapter.shift import Shift
from app.meadow.reads import Row
from app.records.fields import plain_name
from app.records.jsonio import Record
from app.records.schema import Schema


class StandIn:
    def __init__(self, shift: Shift, schema: Schema, on_rehearsed: Callable[[Item, Record], None]) -> None:
        self._shift, self._schema, self._on_rehearsed = shift, schema, on_rehearsed
        self._owners: Owners = {}

    def owners_with(self, stored: Owners) -> Owners:
        """The same object each time, so that it keeps the GUIDs that earlier pages chose."""
        for likeness, holders in stored.items():
            self._owners.setdefault(likeness, []).extend(holders)
        return self._owners

    def deliver(self, item: Item) -> None:
        if item.is_delete:
            item.conclude("deleted")
        else:
            confirm(item, item.row or Row(next(self._shift.pretend_ids), item.guid, deleted=False))
        if plain_name(self._schema.entity) in self._shift.parents:
            self._shift.links.foresee(self._schema.entity, item)
        if not item.unlinked:
            columns = (reference.column for reference, _ in item.references)
            new_parents = {column: "(new)" for column in columns if item.drafted.get(column, 0) < 0}
            values = {"Deleted": True} if item.is_delete else item.values | new_parents
            self._on_rehearsed(item, {self._schema.guid_name: item.guid, **values})
