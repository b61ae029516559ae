"""What Meadow must hold after any sequence of posts, discards and runs, as plainly as it can be said."""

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


class Model:
    def __init__(self):
        self.buffer = {"Customer": {}, "Order": {}}
        self.rows = {"Customer": {}, "Order": {}}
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

    def _deliver(self, entity, key, post, consent):
        rows = self.rows[entity]
        if post.fields is None:
            if key in rows and (consent or not post.held):
                rows[key].deleted = True
            return consent or not post.held
        fields, parents = dict(post.fields), self.live("Customer")
        if BAD in fields.values() or fields.get("customer") not in (None, *parents):
            return False
        if fields.get("customer") is not None:
            fields["customer"] = parents[fields["customer"]].serial
        row = rows[key] = rows.get(key) or Row(next(self._serials))
        row.fields, row.deleted = row.fields | fields, False
        return True
