"""What Meadow must hold after any sequence of posts, discards, runs, repairs and reverts, said plainly."""

import copy
import itertools
from dataclasses import dataclass, field

BAD = "?"  # No boolean or number column takes it.
DELETE_FRACTION = 0.4  # Of customers.
LINKS = {"customer": "Customer", "order": "Order"}  # The fields that hold a link, with the parent's entity.


@dataclass
class Post:
    """`fields` is None for a delete. A link is a field of `LINKS`, with a key or None."""

    fields: dict | None
    held: bool = False
    was_tried: bool = False


@dataclass
class Row:
    """`serial` stands for the ID, which a row keeps through a delete and a restore. A link holds a serial."""

    serial: int
    fields: dict = field(default_factory=dict)
    deleted: bool = False
    is_reverted: bool = False  # A revert has deleted it, and it comes back without its values.


@dataclass
class Memory:
    """What was delivered for a key. Here a link holds its parent's key."""

    fields: dict = field(default_factory=dict)
    deleted: bool = False


class Model:
    ENTITIES = ("Customer", "Order")  # Parents come first, as in a run.

    def __init__(self):
        self.buffer = {entity: {} for entity in self.ENTITIES}
        self.rows = {entity: {} for entity in self.ENTITIES}
        self.kept = {entity: {} for entity in self.ENTITIES}
        self._serials = itertools.count(1)

    def post(self, entity, key, fields):
        older = self.buffer[entity].get(key, Post({}))
        if fields is None:
            self.buffer[entity][key] = Post(None, older.held)
        else:
            self.buffer[entity][key] = Post((older.fields or {}) | fields)

    def discard(self, entity, key):
        return self.buffer[entity].pop(key, None) is not None

    def live(self, entity):
        return {key: row for key, row in self.rows[entity].items() if not row.deleted}

    def start_run(self, *, consent):
        posts, live = self.buffer["Customer"], self.live("Customer")
        deletes = [post for key, post in posts.items() if post.fields is None and key in live]
        too_many = len(deletes) > int(DELETE_FRACTION * len(live)) or any(post.held for post in posts.values())
        for post in deletes:
            post.held |= too_many and not consent

    def finish_run(self, *, consent):
        for entity, posts in self.buffer.items():
            self.buffer[entity] = {
                key: post for key, post in posts.items() if not self._deliver(entity, key, post, consent)
            }
            for post in self.buffer[entity].values():
                post.was_tried = True

    def untried(self, entities):
        return [(entity, key) for entity in entities for key, post in self.buffer[entity].items() if not post.was_tried]

    def repair(self):
        """For a buffer with nothing pending."""
        for entity, memories in self.kept.items():
            for key, memory in memories.items():
                row = self.rows[entity].get(key)
                if not memory.deleted or (row and not row.deleted):
                    self._write(entity, key, memory.fields).deleted = memory.deleted

    def saved(self):
        return copy.deepcopy((self.rows, self.kept))

    def revert_to(self, saved):
        """For the last run, with nothing done since. The rows that it created stay, deleted."""
        rows, kept = saved
        for entity in rows:
            for key, row in self.rows[entity].items():
                if key not in rows[entity]:
                    rows[entity][key] = Row(row.serial, deleted=True, is_reverted=True)
                    kept[entity][key] = Memory(deleted=True)
        self.rows, self.kept = rows, kept

    def _deliver(self, entity, key, post, consent):
        if post.fields is None:
            if key in self.kept[entity] and (consent or not post.held):
                self.kept[entity][key].deleted = True
                self.rows[entity].get(key, Row(0)).deleted = True
            return consent or not post.held
        had = self.kept[entity][key].fields if key in self.live(entity) else {}
        new_links = _links(post.fields).items() - had.items()
        if BAD in post.fields.values() or any(not self._is_live(*link) for link in new_links):
            return False
        kept = self.kept[entity][key] = Memory(self.kept[entity].get(key, Memory()).fields | post.fields)
        # A row that was deleted while its parent got a new ID follows when it is restored.
        links = {name: parent for name, parent in _links(kept.fields).items() if self._is_live(name, parent)}
        self._write(entity, key, links | post.fields)
        return True

    def _is_live(self, link_name, parent_key):
        return parent_key in self.live(LINKS[link_name])

    def _write(self, entity, key, fields):
        row = self.rows[entity][key] = self.rows[entity].get(key) or Row(next(self._serials))
        for name, parent_key in _links(fields).items():
            parent = self.rows[LINKS[name]].get(parent_key)
            fields = fields | {name: parent and parent.serial}
        row.fields, row.deleted, row.is_reverted = row.fields | fields, False, False
        return row


def _links(fields):
    return {name: fields[name] for name in LINKS if fields.get(name) is not None}
