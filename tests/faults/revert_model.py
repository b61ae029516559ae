"""The rule of a revert, said plainly: a row is what its events make it, without those of the reverted runs."""

from dataclasses import dataclass, field
from typing import NamedTuple

PARENT_OF = {"Order": "Customer", "OrderLine": "Order"}
CHILDREN_FIRST = ("OrderLine", "Order", "Customer", "Product")


class Event(NamedTuple):
    """`kind` is post, delete, edit (by hand, in no run), or follow (a link after a merge, or any write of a revert).

    A post `is_first` if nothing was kept of its row. One that restores a row with versions `sends_all` that is kept.
    """

    kind: str
    run: str | None
    fields: dict
    version: int = 0
    is_first: bool = False
    sends_all: bool = False


@dataclass(eq=False)
class Row:
    """The field `parent` holds a key. `spared` is the reverted run that made the row, while something needs it."""

    entity: str
    key: str
    events: list = field(default_factory=list)
    fields: dict = field(default_factory=dict)
    is_live: bool = False
    spared: str | None = None
    undone: set = field(default_factory=set)  # A revert has deleted the row while these runs were reverted.


class Merge(NamedTuple):
    old: str
    new: str
    row: Row
    is_rename: bool
    position: int


class RevertModel:
    def __init__(self):
        self.rows, self.by_key, self.aliases = [], {}, {}
        self.merges, self.reverts, self._merged_by = {}, [], {}

    def resolve(self, entity, key):
        while entity == "Customer" and key in self.aliases:
            key = self.aliases[key]
        return key

    def row(self, entity, key):
        return self.by_key.get((entity, self.resolve(entity, key)))

    def parent(self, row):
        return self.row(PARENT_OF[row.entity], row.fields["parent"]) if "parent" in row.fields else None

    def live(self, entity):
        return [row for row in self.rows if row.entity == entity and row.is_live]

    def add(self, entity, key, event):
        if (row := self.row(entity, key)) is None:
            self.rows.append(row := Row(entity, self.resolve(entity, key)))
            self.by_key[entity, row.key] = row
        is_first = not row.is_live and not any(earlier.kind == "post" for earlier in self.counting(row))
        row.events.append(event._replace(is_first=is_first, sends_all=bool(event.version) and not row.is_live))
        row.fields, row.is_live = self._fields(row), event.kind != "delete"

    def _fields(self, row):
        fields, posted = {}, {}
        for event in self.counting(row):
            posted |= event.fields if event.kind == "post" else {}
            fields |= posted if event.sends_all else event.fields
        return fields

    def merge(self, run, old, new):
        row, is_rename = self.row("Customer", old), self.row("Customer", new) is None
        self.merges[run] = Merge(old, new, row, is_rename, len(row.events))
        if is_rename:
            self.by_key["Customer", new] = self.by_key.pop(("Customer", old))
        else:
            for child in (child for child in self.live("Order") if self.parent(child) is row):
                child.events.append(Event("follow", run, {}))
            self.add("Customer", old, Event("delete", run, {}))
        self.aliases[old], self._merged_by[old] = new, run

    def cancelled(self):
        found = set()
        for revert, run in reversed(self.reverts):
            if revert not in found:
                found.add(run)
        return found

    def counting(self, row):
        gone = self.cancelled() - {row.spared}
        return [event for event in row.events if event.run not in gone and event.kind in ("post", "delete", "edit")]

    def versions(self, row):
        return {name: event.version for event in self.counting(row) if event.kind == "post" for name in event.fields}

    def revert(self, revert, run):
        """Returns the rows that the run had written."""
        self.reverts.append((revert, run))
        if run in self.merges and self._merged_by[self.merges[run].old] == run:
            self._unmerge(self.merges[run])
        touched = [row for row in self.rows if any(event.run == run for event in row.events)]
        for row in sorted(touched, key=lambda row: CHILDREN_FIRST.index(row.entity)):
            self._settle(row, revert)
        return touched

    def _unmerge(self, merge):
        if self.aliases.get(merge.old) != merge.new:
            return
        if merge.is_rename:
            later = [event for event in merge.row.events[merge.position :] if event.run not in self.cancelled()]
            is_posted = any(event.kind in ("post", "delete") for event in later)
            is_linked = any(order.fields.get("parent") == merge.new for order in self.live("Order"))
            if is_posted or is_linked or merge.new in self.aliases or list(self.aliases.values()).count(merge.new) > 1:
                return
            self.by_key["Customer", merge.old] = self.by_key.pop(("Customer", merge.new))
        elif not self._is_wanted(merge.row):
            return
        del self.aliases[merge.old]

    def _settle(self, row, revert):
        cancelled, creator, watched = self.cancelled(), None, set()
        is_wanted = is_edited = has_posts = False
        for event in row.events:
            if event.kind == "edit":
                is_edited |= None in watched or not watched.isdisjoint(event.fields)
            elif event.kind != "follow" and event.run not in cancelled:
                is_wanted, is_edited, watched = event.kind == "post", False, set()
                has_posts |= is_wanted
            elif event.kind == "post" and not is_wanted:
                creator = event.run if event.is_first and not has_posts else creator
                watched |= {None} if event is row.events[0] else event.fields.keys()  # None stands for all columns.
        is_live = is_wanted or (row.is_live and (is_edited or self._is_needed(row)))
        row.spared = creator if is_live and row.is_live and creator not in row.undone else None
        row.fields, row.is_live = self._fields(row), is_live
        row.undone = cancelled & row.undone if is_live else cancelled
        row.events.append(Event("follow", revert, {}))

    def _is_wanted(self, row):
        posts = [event for event in self.counting(row) if event.kind != "edit" and event.run not in self.cancelled()]
        return bool(posts) and posts[-1].kind == "post"

    def _is_needed(self, row):
        has_children = any(self.parent(child) is row for entity in PARENT_OF for child in self.live(entity))
        return has_children or any(self.by_key.get(("Customer", new)) is row for new in self.aliases.values())
