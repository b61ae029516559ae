"""The whole record of a deleted key with versions, which it comes back with.

A delete drops what is buffered, and posts that arrive after it are not sent. Without this, a row that comes back would
lack their fields or not, depending on the order of arrival.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from app.records.jsonio import Record, decode, to_text
from app.records.kept import Kept
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import kept, versions
from app.store.keys.key_sets import erased_keys
from app.systems import System


class WholeRecords:
    """Use it before the posts are buffered. With `KeepRecords` false, it gives and keeps nothing."""

    def __init__(self, connection: Connection, system: System, entity: Entity) -> None:
        self.unsent: dict[str, str] = {}
        self._connection, self._entity_id = connection, entity.id
        self._fields = system.validator(entity.name).fields
        self._is_allowed = system.options_for(entity.name).keep_records
        self._posts: defaultdict[str, list[Record]] = defaultdict(list)

    def add(self, key: str, post: Record) -> None:
        self._posts[key].append(post)

    def of(self, key: str) -> Record:
        return dict(self._merged([key])).get(key, {})

    def by_target(self, keys: Sequence[str]) -> dict[str, Record]:
        return {
            key: {self._fields.target(name): value for name, value in record.items()}
            for page in (kept.in_pages(self._connection, self._entity_id, keys) if keys else ())
            for key, record in self._merged(page, with_held=False)
        }

    def keep_for(self, keys: Sequence[str]) -> None:
        erased = erased_keys.among(self._connection, self._entity_id, keys)
        keys = [key for key in keys if key not in erased]
        for page in kept.in_pages(self._connection, self._entity_id, keys) if keys else ():
            self.unsent |= {key: to_text(record) for key, record in self._merged(page)}

    def _merged(self, keys: Sequence[str], *, with_held: bool = True) -> Iterator[tuple[str, Record]]:
        if not self._is_allowed:
            return
        where = (self._connection, self._entity_id, keys)
        delivered, unsent = kept.by_keys(*where), versions.unsent(*where)
        rows = (row for row in buffer.fetch(*where) if with_held or not row.held)
        buffered = {row.key: row.text for row in rows if not row.is_delete}
        for key in keys:
            whole = delivered.get(key, Kept())
            for post in (*(decode(texts[key]) for texts in (unsent, buffered) if key in texts), *self._posts[key]):
                whole = whole.with_post(self._fields, post)
            yield key, whole.record
