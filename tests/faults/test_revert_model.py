"""Seeded use with reverts of any earlier run, compared with the rule after each step. REVERT_SEEDS sets how many."""

import itertools
import os
import random
from collections import Counter

import pytest

from tests.faults.feed_user import LINES
from tests.faults.revert_model import PARENT_OF, Event, RevertModel
from tests.ingest.events.senders import send
from tests.lab.shop import guid
from tests.lab.typed_rows import BILLING, type_in

pytestmark = pytest.mark.slow

SYSTEMS = {
    "default": {"Events": [LINES], "Entities": {"Product": {"VersionField": "version"}}},
    "billing": {"Entities": {"Customer": BILLING}},
}
BLANK = {
    "Customer": {"Name": "", "Email": "", "Tier": ""},
    "Order": {"Status": "", "Total": 0},
    "Product": {"Name": "", "Stock": 0},
    "OrderLine": {"Quantity": 0},
}
SHARED, MERGEABLE = "ab", "cde"
STEPS = {"night": 10, "bill": 2, "edit": 2, "type_in_order": 1, "merge": 2, "revert": 10}


class User:
    """Every value is new, so that every post is a write."""

    def __init__(self, bridge, lab, seed):
        self.systems, self.lab = {"default": bridge, "billing": bridge.of("billing")}, lab
        self.bridge, self.model, self.pick = bridge, RevertModel(), random.Random(seed)
        self.runs, self.seen, self._numbers = [], Counter(), itertools.count(100)

    def night(self):
        steps = [self._customer, self._customer, self._order, self._order, self._product, self._lines]
        posts = {}
        for step in self.pick.sample(steps, self.pick.randint(1, 4)):
            step(posts)
        run = self._run("default")
        for (entity, key), event in posts.items():
            self.model.add(entity, key, event._replace(run=run))

    def _customer(self, posts):
        key = self.pick.choice([*SHARED, *MERGEABLE, *self.model.aliases.values()])
        self._post(posts, "Customer", key, self._fields("Customer"), may_delete=key not in self.model.aliases)

    def _order(self, posts):
        fields, names = self._fields("Order"), [*SHARED, *MERGEABLE, *self.model.aliases.values()]
        if (parents := [name for name in names if self._stays_live(posts, "Customer", name)]) and self._chance(0.7):
            fields["parent"] = self.pick.choice(parents)
        self._post(posts, "Order", self.pick.choice("123"), fields, may_delete=True)

    def _product(self, posts):
        """A version is now and then far too high. Once its run is reverted, lower ones must count again."""
        row, fields = self.model.row("Product", key := self.pick.choice("pq")), self._fields("Product")
        known = self.model.versions(row) if row else {}
        latest = max([0, *(event.version for event in self.model.counting(row))]) if row else 0
        is_late = bool(row and row.is_live) and self._chance(0.4)
        version = latest + self.pick.choice([1, 2, 1000])
        if is_late:
            version = min(known.get(name, 0) for name in fields) + 1
        won = {name: value for name, value in fields.items() if version >= known.get(name, 0)}
        self._post(posts, "Product", key, fields, may_delete=not is_late, version=version)
        if posts["Product", key].kind == "post":
            posts["Product", key] = posts["Product", key]._replace(fields=won)

    def _lines(self, posts):
        if not self._stays_live(posts, "Order", order := self.pick.choice("12")):
            return
        rows = [row for row in self.model.rows if row.entity == "OrderLine" and row.key[0] == order]
        latest = max([0, *(event.version for row in rows for event in self.model.counting(row))])
        version = latest + self.pick.choice([1, 1000])
        lines = {order + name: next(self._numbers) for name in self.pick.sample("xyz", self.pick.randint(1, 3))}
        print("lines", version, lines)
        items = [{"key": key, "quantity": quantity} for key, quantity in lines.items()]
        send(self.bridge, {"order": order, "version": version, "lines": items})
        posts |= {("OrderLine", row.key): Event("delete", None, {}, version) for row in rows if row.is_live}
        for key, quantity in lines.items():
            posts["OrderLine", key] = Event("post", None, {"Quantity": quantity, "parent": order}, version)

    def bill(self):
        if self._stays_live({}, "Customer", key := self.pick.choice(SHARED)):
            fields = {"Tier": f"b{next(self._numbers)}"}
            print(key, fields)
            self.systems["billing"].post("Customer", {"GUIDCustomer": key, **fields})
            self.model.add("Customer", key, Event("post", self._run("billing"), fields))

    def edit(self):
        if rows := [row for row in self.model.rows if row.is_live]:
            row = self.pick.choice(rows)
            name, value = next(iter(self._fields(row.entity).items()))
            print(row.entity, row.key, name, value)
            self.lab.sql(f"UPDATE `{row.entity}` SET {name} = %s WHERE GUID{row.entity} = %s", value, _guid(row))
            row.events.append(Event("edit", None, {name: value}))
            row.fields[name] = value

    def type_in_order(self):
        if self._stays_live({}, "Customer", parent := self.pick.choice(SHARED + MERGEABLE)):
            key, stored = f"typed{next(self._numbers)}", self._stored("Customer")
            row = self.model.row("Customer", parent)
            print(key, row.key)
            type_in(self.lab, "Order", {"GUIDOrder": key, "Total": 0, "IDCustomer": stored[_guid(row)]["IDCustomer"]})
            self.model.add("Order", key, Event("post", None, {"parent": row.key}))

    def merge(self):
        keys = [key for (entity, key), row in self.model.by_key.items() if entity == "Customer" and row.is_live]
        keys = [key for key in keys if key not in self.model.aliases]
        if olds := [key for key in keys if key not in SHARED]:
            old = self.pick.choice(olds)
            new = self.pick.choice([f"new{next(self._numbers)}", *(key for key in keys if key != old)][-3:])
            print(old, new)
            self.bridge.post("Customer", {"GUIDCustomer": old, "$mergedInto": new})
            self.model.merge(self._run("default"), old, new)
            self.seen["merges"] += 1

    def revert(self):
        if not self.runs:
            return
        system, run = self.pick.choice(self.runs[-self.pick.choice([1, 3, 99]) :])
        merge = self.model.merges.get(run)
        # A link to a key that is gone has no parent to go back to. A test of its own covers that.
        orders = (row for row in self.model.rows if row.entity == "Order")
        if (
            merge
            and merge.is_rename
            and any(merge.new in event.fields.values() for row in orders for event in row.events)
        ):
            return
        reverted = self.systems[system].revert({"id": run})
        problems = self.bridge.problems(reverted)
        print(run[-4:], "->", reverted["id"][-4:], [(problem["key"], problem["detail"]) for problem in problems])
        touched, named = self.model.revert(reverted["id"], run), [problem["detail"] for problem in problems]
        assert {problem["code"] for problem in problems} <= {"changed_since", "merged"}, reverted["error"]
        for row in (row for row in touched if row.spared == run):
            assert any(_guid(row) in detail for detail in named), f"{row.key} has stayed, and is not named."
        if not merge:
            self.runs.append((system, reverted["id"]))
        self.seen[f"{reverted['state']} reverts"] += 1

    def compare(self):
        stored = {entity: self._stored(entity) for entity in BLANK}
        for entity, rows in stored.items():
            expected = {_guid(row): self._expected(row, stored) for row in self.model.live(entity)}
            assert {name: _shown(entity, row) for name, row in rows.items() if not row["Deleted"]} == expected

    def compare_what_is_kept(self):
        """Once all rows are lost, repairs bring back what the posts that count have written, and nothing else."""
        for entity in BLANK:
            self.lab.sql(f"DELETE FROM `{entity}`")
        for system in self.systems.values():
            system.repair()
        stored = {entity: self._stored(entity) for entity in BLANK}
        for row in (row for row in self.model.rows if row.is_live and row.events[0].run):
            posts = [event for event in self.model.counting(row) if event.kind == "post"]
            posted = BLANK[row.entity] | {name: value for event in posts for name, value in event.fields.items()}
            edited = {name for event in row.events if event.kind == "edit" and row.spared for name in event.fields}
            names = BLANK[row.entity].keys() - edited
            found = stored[row.entity][_guid(row)]
            assert {name: found[name] for name in names} == {name: posted[name] for name in names}, row

    def _expected(self, row, stored):
        values = {name: row.fields.get(name, blank) for name, blank in BLANK[row.entity].items()}
        if parent_entity := PARENT_OF.get(row.entity):
            parent = self.model.parent(row)
            values["parent"] = stored[parent_entity][_guid(parent)][f"ID{parent_entity}"] if parent else 0
        return values

    def _post(self, posts, entity, key, fields, *, may_delete, version=0):
        row, own = self.model.row(entity, key), (entity, self.model.resolve(entity, key))
        named = {event.fields.get("parent") for (child, _), event in posts.items() if PARENT_OF.get(child) == entity}
        is_parent = own[1] in {self.model.resolve(entity, name) for name in named}
        if own in posts:
            return
        is_delete = may_delete and bool(row and row.is_live) and not is_parent and self._chance(0.25)
        record = {"GUIDCustomer" if name == "parent" else name: value for name, value in fields.items()}
        record = {f"GUID{entity}": key, **({"Deleted": True} if is_delete else record)}
        print(record, version)
        self.bridge.post(entity, record | {"version": version} if version else record)
        posts[own] = Event("delete", None, {}, version) if is_delete else Event("post", None, fields, version)

    def _run(self, system):
        run = self.systems[system].run()
        print("run", run["id"][-4:])
        assert run["state"] == "succeeded", self.bridge.problems(run)
        self.runs.append((system, run["id"]))
        return run["id"]

    def _fields(self, entity):
        names = self.pick.sample(sorted(BLANK[entity]), self.pick.randint(1, len(BLANK[entity])))
        return {name: type(BLANK[entity][name])(next(self._numbers)) for name in names}

    def _stays_live(self, posts, entity, key):
        row, event = self.model.row(entity, key), posts.get((entity, self.model.resolve(entity, key)))
        return event.kind == "post" if event else bool(row and row.is_live)

    def _chance(self, share):
        return self.pick.random() < share

    def _stored(self, entity):
        return {row[f"GUID{entity}"]: row for row in self.lab.rows(entity)}


def _guid(row):
    return row.key if row.key.startswith("typed") else guid(row.entity, row.key)


def _shown(entity, row):
    parent = {"parent": row[f"ID{PARENT_OF[entity]}"]} if entity in PARENT_OF else {}
    return {name: row[name] for name in BLANK[entity]} | parent


@pytest.mark.parametrize("seed", range(int(os.environ.get("REVERT_SEEDS", 4))))
def test_meadow_is_as_if_the_reverted_runs_had_never_been(serve, lab, seed):
    user = User(serve(Systems=SYSTEMS), lab, seed)

    for step in ["night", "night", *user.pick.choices(list(STEPS), list(STEPS.values()), k=40)]:
        print(step, end=" ")
        getattr(user, step)()
        user.compare()

    user.compare_what_is_kept()
    assert user.seen["succeeded reverts"]
