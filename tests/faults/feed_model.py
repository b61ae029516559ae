"""The model, with snapshots of customers, versioned products, lists of order lines, and a second system.

The service keeps a running state of each key's versions. The model keeps every post, and reads them in version order.
"""

import copy
from collections import defaultdict
from typing import NamedTuple

from tests.faults.model import DELETE_FRACTION, Model, Post


class Versioned(NamedTuple):
    """`fields` is None for a delete."""

    version: int
    fields: dict | None


class LineList(NamedTuple):
    """All lines of an order at that version, with their quantities by key."""

    version: int
    order: str
    quantities: dict


class FeedModel(Model):
    ENTITIES = ("Customer", "Order", "Product", "OrderLine")

    def __init__(self):
        super().__init__()
        self.product_posts, self.line_lists = defaultdict(list), []
        self._settled_posts = {}  # A discard goes back to these, which a product had when it was last not buffered.
        self.billing_buffer, self.billing_kept, self.billing_keys = {}, {}, set()

    def post_snapshot(self, customers, *, consent):
        """Returns the keys that it removes, and how many of those deletes it holds."""
        for key, fields in customers.items():
            self.post("Customer", key, fields)
        posts, live = self.buffer["Customer"], self.live("Customer").keys()
        with_record = {key for key, post in posts.items() if post.fields is not None}
        # A row that someone else has deleted counts too, since a repair would bring it back.
        delivered = {key for key, memory in self.kept["Customer"].items() if not memory.deleted}
        lacked = (delivered | with_record) - customers.keys()
        is_held = not consent and len(lacked & live) > DELETE_FRACTION * len(live)
        removed = lacked - with_record if is_held else lacked
        for key in removed:
            if key in self.kept["Customer"]:
                posts[key] = Post(None, held=is_held and key in live)
            else:
                del posts[key]
        return removed, len(removed & live) if is_held else 0

    def post_version(self, key, post):
        """Returns whether the post is stale."""
        earlier = self.product_posts[key]
        was_deleted = bool(earlier) and _in_order(earlier)[-1].fields is None
        newer = [other for other in earlier if other.version > post.version]
        earlier.append(post)
        if post.fields is None:
            is_stale, fields = bool(newer), None
        elif was_deleted:
            is_stale, fields = bool(newer), _merged(earlier)
        else:
            fields = {name: value for name, value in post.fields.items() if name not in _merged(newer)}
            is_stale = not fields
        if not is_stale:
            self.post("Product", key, fields)
        self._settle()
        return is_stale

    def post_list(self, line_list):
        """Returns the keys of the lines that it removes, and of those that it gives in vain."""
        before = self._lines()
        self.line_lists.append(line_list)
        after = self._lines()
        applied = {key for key, source in after.items() if source == line_list}
        for key in applied:
            self.post("OrderLine", key, {"order": line_list.order, "Quantity": line_list.quantities[key]})
        for key in (removed := before.keys() - after.keys()):
            self.post("OrderLine", key, None)
        return removed, line_list.quantities.keys() - applied

    def run_billing(self):
        """Billing sets the tier of a live row, and waits for any other."""
        for key in self.billing_buffer.keys() & self.live("Customer").keys():
            tier = self.billing_kept[key] = self.billing_buffer.pop(key)
            self.billing_keys.add(key)
            self.rows["Customer"][key].fields["Tier"] = tier
            if self.kept["Customer"][key].fields.get("Tier", tier) != tier:
                del self.kept["Customer"][key].fields["Tier"]

    def post_empty_billing_snapshot(self):
        """No row is billing's to delete, so only the records of keys that never had one go."""
        self.billing_buffer = {key: tier for key, tier in self.billing_buffer.items() if key in self.billing_keys}

    def repair_billing(self):
        for key in self.billing_kept.keys() & self.live("Customer").keys():
            self.rows["Customer"][key].fields["Tier"] = self.billing_kept[key]

    def discard(self, entity, key):
        if entity == "Product":
            self.product_posts[key] = list(self._settled_posts.get(key, ()))
        return super().discard(entity, key)

    def finish_run(self, *, consent):
        super().finish_run(consent=consent)
        self._settle()

    def saved(self):
        return super().saved(), copy.deepcopy(self._settled_posts), dict(self.billing_kept)

    def revert_to(self, saved):
        """The lines are left as they are. The versions of a product go back if it has a row."""
        (rows, kept), settled_posts, self.billing_kept = saved
        rows["OrderLine"], kept["OrderLine"] = self.rows["OrderLine"], self.kept["OrderLine"]
        for key in self.rows["Product"].keys() - self.buffer["Product"].keys():
            self.product_posts[key] = settled_posts.get(key, [])
        super().revert_to((rows, kept))
        self._settle()

    def _settle(self):
        for key in self.product_posts.keys() - self.buffer["Product"].keys():
            self._settled_posts[key] = list(self.product_posts[key])

    def _lines(self):
        """The list that gave each live line its values, had all lists come in order."""
        lines = {}
        for line_list in _in_order(self.line_lists):
            lines = {key: source for key, source in lines.items() if source.order != line_list.order}
            lines |= dict.fromkeys(line_list.quantities, line_list)
        return lines

    def _write(self, entity, key, fields):
        # Where both systems write a column, only the last write is kept for a repair.
        if entity == "Customer" and "Tier" in fields and self.billing_kept.get(key) != fields["Tier"]:
            self.billing_kept.pop(key, None)
        return super()._write(entity, key, fields)


def _in_order(posts):
    """The sort is stable, so among equal versions the last to arrive comes last."""
    return sorted(posts, key=lambda post: post.version)


def _merged(posts):
    return {name: value for post in _in_order(posts) for name, value in (post.fields or {}).items()}
