"""The senders of the fault test. Each makes its entity's requests, and knows which live rows Meadow must end with."""

import itertools
from datetime import UTC, datetime
from typing import NamedTuple

OPTIONS = {"Coupon": {"MatchFields": ["Code"]}, "Product": {"VersionField": "version"}}
EVENTS = [{"Entity": "Book", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Title": "{~D:Record.title~}"}}]
HELD = "NULL"  # As a title it is a doubt, and must never reach Meadow.
TYPED_IN = range(0, 40_000, 2)  # The coupons that Meadow has before any is posted.
_CATEGORIES = 100


class Post(NamedTuple):
    """In the place of an entity may stand one of the routes "events" and "events/replay"."""

    entity: str
    records: list
    params: dict = {}


class Upstream:
    """`expected` has, by entity and key, the values of each live row. An order's customer is there as its key."""

    def __init__(self, random):
        self.expected = {entity: {} for entity in ("Customer", "Order", "Coupon", "Product", "Category", "Book")}
        self.authors, self._author_keys, self._held, self._began = {}, itertools.count(), [], []
        self.posted, self._random, self._orders, self._rounds = 0, random, 0, 0
        self._versions, self._delayed = itertools.count(1), []

    def posts(self, size):
        """About `size` new orders and customers, and as much again of everything else."""
        self._rounds += 1
        tag = f"v{self._rounds}"
        customers = self._customers(size // 4, tag)
        found = [self._orders_post(size * 3 // 4, tag), customers, self._coupons(size // 8 + 2)]
        found += [
            self._products(size // 8 + 2),
            self._categories(tag),
            *self._books(size // 16 + 3, tag),
            self._merges(tag),
        ]
        self.posted += sum(len(post.records) for post in found)
        return found

    def last_posts(self):
        self.posted += len(self._delayed)
        return [Post("Product", self._delayed), self._books_by_hand(self._held, "mended")]

    def _some(self, count, most):
        return self._random.sample(range(count), min(count, most))

    def _customers(self, new, tag):
        known = self.expected["Customer"]
        keys = [*range(len(known), len(known) + new), *self._some(len(known), new // 2)]
        known |= {key: {"Name": tag} for key in keys}
        return Post("Customer", [{"GUIDCustomer": key, "Name": tag} for key in keys])

    def _orders_post(self, new, tag):
        """They are posted before their customers. Old ones get a new parent, or are deleted or restored."""
        known, records = self.expected["Order"], []
        for key in [*range(self._orders, self._orders + new), *self._some(self._orders, new // 3)]:
            if key < self._orders and self._random.random() < 0.3:
                known.pop(key, None)
                records.append({"GUIDOrder": key, "Deleted": True})
            else:
                known[key] = {"Status": tag, "IDCustomer": self._random.randrange(len(self.expected["Customer"]))}
                records.append({"GUIDOrder": key, "Status": tag, "GUIDCustomer": known[key]["IDCustomer"]})
        self._orders += new
        return Post("Order", records)

    def _coupons(self, new):
        """Every other one matches a row that was typed in."""
        known = self.expected["Coupon"]
        keys = [*range(len(known), len(known) + new), *self._some(len(known), new // 4)]
        known |= {key: {"Code": f"K{key}", "Percent": self._rounds} for key in keys}
        return Post("Coupon", [{"GUIDCoupon": key, **known[key]} for key in keys])

    def _products(self, changes):
        """The versions are shuffled, and a third of them wait for a later post."""
        known = self.expected["Product"]
        for _ in range(changes):
            key, version = self._random.randrange(self._rounds * changes // 4 + 1), next(self._versions)
            known[key] = {"Stock": version}
            self._delayed.append({"GUIDProduct": key, "version": version, "Stock": version})
            if self._random.random() < 0.15:
                del known[key]
                self._delayed.append({"GUIDProduct": key, "version": next(self._versions), "Deleted": True})
        self._random.shuffle(self._delayed)
        now, self._delayed = self._delayed[len(self._delayed) // 3 :], self._delayed[: len(self._delayed) // 3]
        return Post("Product", now)

    def _categories(self, tag):
        """A snapshot that lacks a few, which come back in the next."""
        old, keys = self.expected["Category"], self._some(_CATEGORIES, _CATEGORIES - 5)
        known = self.expected["Category"] = {key: old.get(key, {"Name": tag}) for key in keys}
        return Post(
            "Category", [{"GUIDCategory": key, **known[key]} for key in keys], {"snapshot": True, "allow_deletes": True}
        )

    def _books(self, new, tag):
        """Events, newer posts over some of them, a replay of the last rounds' events, and one record that is held."""
        known, mended = self.expected["Book"], self._held
        keys = [*range(len(known), len(known) + new), *self._some(len(known), new // 2)]
        known |= {key: {"Title": tag} for key in keys}
        self._began.append(datetime.now(UTC).isoformat())
        by_hand = self._books_by_hand({*mended, *self._some(len(known), new // 2)}, f"{tag} by hand")
        self._held = self._some(len(known), 1)
        events = [{"id": key, "title": tag} for key in keys]
        replay = Post("events/replay", [], {"state": "all", "since": self._began[-3:][0]})
        return [Post("events", events), by_hand, replay, Post("events", [{"id": self._held[0], "title": HELD}])]

    def _books_by_hand(self, keys, title):
        self.expected["Book"] |= {key: {"Title": title} for key in keys}
        return Post("Book", [{"GUIDBook": key, "Title": title} for key in keys])

    def _merges(self, tag):
        """New authors, of whom earlier ones are merged into one of them, or into a key that has no row."""
        earlier = self._random.sample(sorted(self.authors), min(len(self.authors), 2))
        new = [next(self._author_keys) for _ in range(4)]
        for key in earlier:
            del self.authors[key]
        self.authors |= {key: f"{tag} {key}" for key in new}
        targets = [next(iter(self.authors)), new[0]]
        merges = [{"GUIDAuthor": old, "$mergedInto": target} for old, target in zip(earlier, targets, strict=False)]
        named = ({"GUIDAuthor": key, "Name": self.authors[key]} for key in dict.fromkeys((*targets, *new)))
        return Post("Author", [*merges, *named])
