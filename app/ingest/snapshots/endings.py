"""A file that was cut at the end of a line looks whole, but lacks the last keys of the snapshot before it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from app.records.incoming import ValidatedRecord
from app.records.jsonio import decoder, digest, to_text
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import guid_map

KEYS_COMPARED = 3
_MOST_ENDINGS = 5


class Ending(Struct, frozen=True):
    """`keys` are digests of a snapshot's last keys. If the very last `is_new`, it stands in the place of others."""

    keys: list[str]
    is_new: bool

    @classmethod
    def of(cls, connection: Connection, entity: Entity, last: Mapping[str, bool]) -> "Ending":
        entries = guid_map.by_keys(connection, entity.id, [key for key, is_whole in last.items() if is_whole][-1:])
        return cls(list(map(_digest, last)), not any(entry.is_live for entry in entries.values()))


def last_keys(earlier: Mapping[str, bool], records: Sequence[ValidatedRecord]) -> dict[str, bool]:
    """Each key tells whether its row is surely whole, since a key that is cut looks new."""
    later = {record.key: not (record.origin and record.origin.may_be_cut) for record in records if not record.children}
    return dict(list({**earlier, **later}.items())[-KEYS_COMPARED:])


decode_ending = decoder(Ending)


class EarlierEndings:
    """The ending of a snapshot that seemed cut does not replace the one before, or the same file would pass next."""

    def __init__(self, entity: Entity) -> None:
        self._entity, self._endings = entity, decoder(list[list[str]])(entity.snapshot_ends)
        self._present = {key for ending in self._endings for key in ending}
        self._with_rows = set[str]()

    def note_lacked(self, keys: Iterable[str], with_live_row: Iterable[str]) -> None:
        if self._present:
            self._with_rows |= self._present.intersection(map(_digest, with_live_row))
            self._present.difference_update(map(_digest, keys))

    def has_any(self, keys: Iterable[str]) -> bool:
        return not self._present.isdisjoint(map(_digest, keys))

    @property
    def lacked(self) -> list[list[str]]:
        return [
            ending for ending in self._endings if self._present.isdisjoint(ending) and self._with_rows & set(ending)
        ]

    def save(self, connection: Connection, newest: Ending | None, *, is_held: bool) -> None:
        # A key without a row leaves the buffer now, and so could not be found lacking again.
        lacked = self.lacked[: _MOST_ENDINGS - 1] if is_held else []
        endings = [[key for key in ending if key in self._with_rows] for ending in lacked]
        endings += [newest.keys] if newest and len(newest.keys) == KEYS_COMPARED else []
        entities.change(connection, self._entity.id, snapshot_ends=to_text(endings))


def _digest(key: str) -> str:
    return digest(key.encode())
