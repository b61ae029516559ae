"""A replayed event is old. It fills what no newer post has stated, and overwrites nothing that one has."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from zlib import crc32

from app.ingest.versions.child_lists import ChildLists
from app.records.fields import MERGE_FIELD, spell_out
from app.records.identity.keys import ADDRESS_MARK
from app.records.incoming import Poster, ValidatedRecord
from app.records.jsonio import decode
from app.records.versions import KeyVersions
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import aliases, stated_fields, versions
from app.store.keys.stated_fields import Turns
from app.systems import System

# These words stand among the hashes of a post's fields. Every post has the first, even one that has only its key.
_POST, _DELETE, _VERSIONED = "p", "d", "v"
_LIST = "\x01"  # A list of children is noted like a key, under its name after this character.


class NewerPosts:
    def __init__(self, connection: Connection, system: System, entity: Entity, poster: Poster) -> None:
        self._connection, self._system, self._entity, self._poster = connection, system, entity, poster
        self._fields, self._lists = system.validator(entity.name).fields, ChildLists(system, entity)
        self._stated: dict[str, Turns] = {}

    def note(self, posts: Sequence[ValidatedRecord]) -> None:
        turns, noted = self._poster.turns, dict[tuple[str, str], int]()
        present = None if turns else stated_fields.present_turn(self._connection, self._system.name)
        for post in posts if turns or present else ():
            key, fields = self._name(post), self._fields_of(post)
            if (turn := turns[post.position] if turns else present) and turn > self._stated.get(key, {}).get(fields, 0):
                noted[key, fields] = turn
        stated_fields.save(self._connection, self._entity.id, noted)

    def without_merged_since(self, posts: Sequence[ValidatedRecord]) -> list[ValidatedRecord]:
        """What was said of a key before it was merged away must not reach the row that remains."""
        entity, left = self._entity, []
        for post in posts:
            chain = [post.key]
            while alias := aliases.direct(self._connection, entity.system, entity.name, chain[-1:]).get(chain[-1]):
                chain.append(alias.target)
            self._stated = stated_fields.by_keys(self._connection, entity.id, chain)
            if post.children or self._hash(MERGE_FIELD) not in self._newer(chain[:-1], post, True):
                left.append(post)
        return left

    def without_overwritten(self, posts: Sequence[ValidatedRecord]) -> list[ValidatedRecord]:
        """The posts are of one event."""
        lists = [self._lists.column_and_parent(post.children) for post in posts if post.children]
        members = versions.members(self._connection, self._entity.id, lists) if lists else {}
        parents = {post.key: self._lists_of(post) for post in posts}
        keys = {*map(self._name, posts), *(key for names in (*members.values(), *parents.values()) for key in names)}
        self._stated = stated_fields.by_keys(self._connection, self._entity.id, keys)
        for key in parents if self._entity.has_addresses else ():  # Its row may have been posted to by its GUID.
            addresses = (ADDRESS_MARK + guid for guid in self._system.guid_rule(self._entity.name).adoptable(key))
            for turns in stated_fields.by_keys(self._connection, self._entity.id, addresses).values():
                self._stated[key] |= {it: turn for it, turn in turns.items() if turn > self._stated[key].get(it, 0)}
        stored = versions.by_keys(self._connection, self._entity.id, keys) if self._entity.has_versions else {}
        left = []
        for post in posts:
            if post.children:
                lacked = members.get(self._lists.name_of(post.children), set()).difference(post.children.keys)
                left += [] if self._newer([self._name(post), *lacked], post, post.version is None) else [post]
            elif self._newer(parents[post.key], post, post.version is None) and not self._newer([post.key], post, True):
                continue  # A newer list of its parent's children lacks it.
            elif rest := self._rest(post, versions.decode_state(stored.get(post.key, versions.Stored()).state)):
                left.append(rest)
        return left

    def _rest(self, post: ValidatedRecord, state: KeyVersions) -> ValidatedRecord | None:
        """Between two versions the higher one wins, as ever. Between equal ones, the post that came later does."""
        surely, if_equal = self._newer([post.key], post, not post.version), self._newer([post.key], post, True)
        newer = if_equal if post.version == state.latest else surely
        if _DELETE in newer or (post.is_delete and newer):
            return None
        if not if_equal or post.is_delete:
            return post
        values = spell_out(decode(post.text))
        targets = state.as_stored({name: self._fields.target(name) for name in values})
        own = {name for name, target in targets.items() if self._fields.is_identity(target)}
        rest = {
            name: value
            for name, value in values.items()
            if name in own
            or self._hash(name) not in (if_equal if state.fields.get(targets[name]) == post.version else surely)
        }
        if rest.keys() <= own or (post.origin and post.origin.merged_into and len(rest) < len(values)):
            return None
        return post.with_values(rest)

    def _newer(self, keys: Iterable[str], post: ValidatedRecord, versioned_too: bool) -> set[str]:
        turn = (self._poster.turns or [])[post.position] or 0
        later = (fields.split() for key in keys for fields, at in self._stated[key].items() if at > turn)
        return {word for words in later if versioned_too or _VERSIONED not in words for word in words}

    def _lists_of(self, post: ValidatedRecord) -> list[str]:
        if not self._entity.list_columns or post.children or post.is_delete:
            return []
        named = self._lists.named_by(spell_out(decode(post.text)), self._entity.list_columns)
        return [_LIST + name for name in named.values()]

    def _name(self, post: ValidatedRecord) -> str:
        return _LIST + self._lists.name_of(post.children) if post.children else post.key

    def _fields_of(self, post: ValidatedRecord) -> str:
        words = [_DELETE] if post.is_delete else [] if post.children else map(self._hash, spell_out(decode(post.text)))
        return " ".join([_POST, *sorted(words), *([_VERSIONED] if post.version else ())])

    def _hash(self, name: str) -> str:
        return _hashed(self._fields.loose_target(name))


@lru_cache(maxsize=4096)
def _hashed(target: str) -> str:
    return f"{crc32(target.encode()):08x}"
