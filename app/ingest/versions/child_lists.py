"""Which parent's list of children a record belongs to."""

from collections.abc import Collection, Iterator

from app.records.fields import Reference, spell_out
from app.records.identity.keys import parent_key
from app.records.incoming import Children
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Parent
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import versions
from app.systems import System

_PAGE = 1000


class ChildLists:
    def __init__(self, system: System, entity: Entity) -> None:
        self._system, self._entity, self._fields = system, entity, system.validator(entity.name).fields

    def column_and_parent(self, children: Children) -> tuple[str, Parent]:
        return self._fields.target(children.field), self._parent(children.field, children.parent)

    def name(self, column: str, parent: Parent) -> str:
        return versions.list_name(self._entity.id, column, parent)

    def name_of(self, children: Children) -> str:
        return self.name(*self.column_and_parent(children))

    def named_by(self, record: Record, columns: Collection[str]) -> dict[str, str]:
        """Name the record's list for each column. With no parent there, it is in a list that no event ever gives."""
        references = {column: name for name in record if (column := self._fields.target(name)) in columns}
        return {column: self.name(column, self._parent(name, record[name])) for column, name in references.items()}

    def of_buffered(self, connection: Connection, columns: Collection[str]) -> Iterator[dict[str, dict[str, str]]]:
        """Yield the lists that each buffered record names, a page at a time."""
        for state in buffer.STATES:
            after = 0
            while page := buffer.page(connection, self._entity.id, state, after, _PAGE):
                after = page[-1].position
                yield {
                    row.key: self.named_by(spell_out(decode(row.text)), columns) for row in page if not row.is_delete
                }

    def _parent(self, field: str, value: object) -> Parent:
        """The parent must be named as the index of links names it."""
        reference = self._fields.reference(field) or Reference(field, "", field, by_guid=False)
        system = self._system.systems.get(reference.system or "", self._system)
        key_fields = () if reference.match_field else system.options_for(reference.entity).key_fields
        try:
            key = parent_key(reference, value, key_fields)
        except BadRecord:
            key = ""
        return Parent(system.name, reference.entity, key)
