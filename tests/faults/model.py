"""What Meadow must hold after any sequence of posts, discards, runs, repairs and reverts, said plainly."""

import copy
import itertools
from dataclasses import dataclass, field

BAD = "?"  # No boolean or number column takes it.
DELETE_FRACTION = 0.4  # Of customers.


@dataclass
class Post:
    """`fields` is None for a delete. A link is the field `customer`, with a key or None."""

    fields: dict | None
    held: bool = False


@dataclass
class Row:
    """`serial` stands for the ID, which a row keeps through a delete and a restore. A link holds a serial."""

    serial: int
    fields: dict = field(default_factory=dict)
    deleted: bool = False


@dataclass
class Memory:
    """What was delivered for a key. Here a link holds its parent's key."""

    fields: dict = field(default_factory=dict)
    deleted: bool = False


class Model:
    def __init__(self):
        self.buffer = {"Customer": {}, "Order": {}}
        self.rows = {"Customer": {}, "Order": {}}
        self.kept = {"Customer": {}, "Order": {}}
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

    def repair(self):
        """For a buffer with nothing pending."""
        for entity, memories in self.kept.items():
            for key, memory in memories.items():
                row = self.rows[entity].get(key)
                if not memory.deleted or (row and not row.deleted):
                    self._write(entity, key, memory.fields).deleted = memory.deleted

    def snapshot(self):
        return copy.deepcopy((self.rows, self.kept))

    def revert_to(self, snapshot):
        """For the last run, with nothing done since. The rows that it created stay, deleted."""
        rows, kept = snapshot
        for entity in rows:
            for key, row in self.rows[entity].items():
                if key not in rows[entity]:
                    rows[entity][key] = Row(row.serial, row.fields, deleted=True)
                    kept[entity][key] = Memory(kept[entity].get(key, Memory()).fields, deleted=True)
        self.rows, self.kept = rows, kept

    def _deliver(self, entity, key, post, consent):
        if post.fields is None:
            if key in self.kept[entity] and (consent or not post.held):
                self.kept[entity][key].deleted = True
                self.rows[entity].get(key, Row(0)).deleted = True
            return consent or not post.held
        if BAD in post.fields.values() or post.fields.get("customer") not in (None, *self.live("Customer")):
            return False
        kept = self.kept[entity][key] = Memory(self.kept[entity].get(key, Memory()).fields | post.fields)
        # A row that was deleted while its parent got a new ID follows when it is restored.
        link = {"customer": kept.fields["customer"]} if kept.fields.get("customer") in self.live("Customer") else {}
        self._write(entity, key, link | post.fields)
        return True

    def _write(self, entity, key, fields):
        row = self.rows[entity][key] = self.rows[entity].get(key) or Row(next(self._serials))
        if fields.get("customer") is not None:
            parent = self.rows["Customer"].get(fields["customer"])
            fields = fields | {"customer": parent and parent.serial}
        row.fields, row.deleted = row.fields | fields, False
        return row
