"""The random steps of the model test. Each prints what it does, so that a failure shows what led to it."""

import asyncio
import random
from collections import Counter

import httpx

from tests.faults.model import BAD, LINKS
from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold, lose_reply
from tests.lab.shop import guid

KEYS = {"Customer": list("abcdef"), "Order": list("123456"), "Product": list("pqr"), "OrderLine": list("uvwxyz")}
BLANK = {
    "Customer": {"Name": "", "Email": "", "Active": 0, "Tier": ""},
    "Order": {"Status": "", "Total": 0, "customer": None},
    "Product": {"Name": "", "Stock": 0},
    "OrderLine": {"Quantity": 0, "order": None},
}
ONLY_BY_GUID = "6"
PLAIN_ENTITIES = ("Customer", "Order")  # These are posted as records with no version.


def answer(status):
    return lambda call: asyncio.sleep(0, httpx.Response(status))


class User:
    """Does each step to the bridge and to the model."""

    UNDONE_ENTITIES = PLAIN_ENTITIES  # Discards and reverts act on these.

    def __init__(self, bridge, lab, proxy, model, seed):
        self.bridge, self.lab, self.proxy = bridge, lab, proxy
        self.model, self.pick, self.seen = model, random.Random(seed), Counter()
        self._ids = {None: 0}

    def take_steps(self, weights, count):
        for step in self.pick.choices(list(weights), list(weights.values()), k=count):
            print(step, end=" ")
            getattr(self, step)()
            self.compare()

    def post(self):
        entity, key = self._any_key(PLAIN_ENTITIES)
        number = self.pick.randrange(3)
        choices = {"Name": f"n{number}", "Email": f"e{number}", "Active": self.pick.choice([0, 1, 1, BAD])}
        if entity == "Order":
            customer = self.pick.choice([None, *KEYS["Customer"]])
            choices = {"Status": f"s{number}", "Total": self.pick.choice([1, 2, 3, BAD]), "customer": customer}
        fields = dict(self.pick.sample(sorted(choices.items()), self.pick.randint(1, 3)))
        record = {name: value for name, value in fields.items() if name != "customer"}
        if "customer" in fields:
            by_guid = fields["customer"] and self.pick.random() < 0.3
            record |= (
                {"_GUIDCustomer": guid("Customer", fields["customer"])}
                if by_guid
                else {"GUIDCustomer": fields["customer"]}
            )
        self._post(entity, key, record, fields)

    def delete(self):
        entity, key = self._any_key(PLAIN_ENTITIES)
        for deleted_key in self.pick.choice([[key], [key], self.pick.sample(KEYS[entity], 3)]):
            self._post(entity, deleted_key, {"Deleted": True}, None)

    def discard(self):
        entity, key = self._any_key(self.UNDONE_ENTITIES)
        assert sum(self._discard(entity, key).values()) == self.model.discard(entity, key)

    def run(self, *, consent=False):
        self.model.start_run(consent=consent)
        buffered = sum(map(len, self.model.buffer.values()))
        run = self._finish(self.bridge.start(allow_deletes=consent), consent=consent)
        assert run["counts"]["total"] == buffered

    def consent(self):
        self.run(consent=True)

    def dry_run(self):
        self.bridge.run(dry_run=True, allow_deletes=True)

    def fault(self):
        fault = self.pick.choice([lose_reply, answer(503), answer(404), answer(502)])
        nth = len(self.proxy.writes) + self.pick.randint(1, 3)
        self.proxy.once(lambda call: len(self.proxy.writes) == nth, fault)
        self.run()
        self.seen["faults"] += self.proxy.fault is None
        self.proxy.fault = None

    def interrupt(self):
        """While the run's first write is under way, cancel the run or discard a record."""
        hold, (entity, key), cancel = Hold(), self._any_key(self.UNDONE_ENTITIES), self.pick.random() < 0.5
        key = self.pick.choice([key, *self.model.buffer[entity]])
        self.proxy.once(lambda call: call.is_write, hold)
        self.model.start_run(consent=False)
        run = self.bridge.start()
        eventually(lambda: hold.reached.is_set() or self.bridge.get(f"/v1/runs/{run['id']}")["finished_at"])
        if hold.reached.is_set() and cancel:
            self.bridge.http.post(f"/v1/runs/{run['id']}/cancel")
        elif hold.reached.is_set():
            is_undelete = "Undelete" in self.proxy.writes[-1].path  # The record itself has not left then.
            if not self._discard(entity, key)["in_flight"] or is_undelete:
                self.model.discard(entity, key)
        self.seen["cancels" if cancel else "discards in a run"] += hold.reached.is_set()
        self.proxy.fault = None
        hold.released.set()
        self._finish(self.bridge.start() if self.bridge.wait(run)["state"] == "cancelled" else run)

    def drift(self):
        """Someone deletes or edits a row in SQL, and a reconcile finds out."""
        self._damage(["delete", "edit"])
        self.bridge.run(kind="reconcile", force=True)

    def repair(self):
        """Rows are damaged or lost with nobody noticing, and one repair mends all drift so far."""
        self.consent()
        for _ in range(3):
            self._damage(["remove", "remove", "delete", "edit"])
        run = self.bridge.repair(allow_deletes=True)
        assert (run["state"], self.bridge.reconcile()) == ("succeeded", [])
        self.seen["repairs"] += run["counts"]["total"] > run["counts"]["unchanged"]
        self.model.repair()

    def revert(self):
        its_records = self.model.untried(self.UNDONE_ENTITIES)
        saved, run = self.model.saved(), self.bridge.start(allow_deletes=True)
        self._finish(run, consent=True)
        reverted = self.bridge.revert(run, entities=self.UNDONE_ENTITIES, allow_deletes=True, force=True)
        assert reverted["state"] == "succeeded"
        self.seen["reverts"] += reverted["counts"]["total"] > 0
        self.model.revert_to(saved)
        assert reverted["counts"]["skipped"] == sum(self.model.discard(*record) for record in its_records)

    def _damage(self, changes):
        entity, key = self._any_key(self.model.ENTITIES)
        if not (row := self.model.live(entity).get(key)) or self.model.kept[entity][key].deleted:
            return
        change, where, column = (
            self.pick.choice(changes),
            f"WHERE GUID{entity} = '{guid(entity, key)}'",
            next(iter(BLANK[entity])),
        )
        print(change, entity, key)
        if change == "remove":
            self.lab.sql(f"DELETE FROM `{entity}` {where}")
            del self.model.rows[entity][key]
        elif change == "delete":
            self.lab.sql(f"UPDATE `{entity}` SET Deleted = 1 {where}")
            row.deleted = True
        else:
            row.fields[column] = "edited" if BLANK[entity][column] == "" else -1
            self.lab.sql(f"UPDATE `{entity}` SET {column} = %s {where}", row.fields[column])

    def compare(self):
        for entity, rows in self.model.rows.items():
            stored = self.lab.rows(entity)
            assert sorted(row[f"GUID{entity}"] for row in stored) == sorted(guid(entity, key) for key in rows)
            for actual in stored:
                row = rows[actual[f"GUID{entity}"][-1]]
                expected = ({} if row.is_reverted else BLANK[entity] | row.fields) | {"Deleted": row.deleted}
                expected[f"ID{entity}"] = self._ids.setdefault(row.serial, actual[f"ID{entity}"])
                for name in LINKS.keys() & expected.keys():
                    expected[f"ID{LINKS[name]}"] = self._ids[expected.pop(name)]
                assert {name: actual[name] for name in expected} == expected, f"{actual} is not {expected}"
            assert sorted(item["key"][-1] for item in self.bridge.buffer(entity)) == sorted(self.model.buffer[entity])
        self.seen["holds"] += any(post.held for post in self.model.buffer["Customer"].values())

    def _any_key(self, entities):
        entity = self.pick.choice(entities)
        return entity, self.pick.choice(KEYS[entity])

    def _post(self, entity, key, record, fields):
        # A row that was made by GUID and then taken by its key has two entries and two kept records. The model has one.
        is_known = key in self.model.buffer[entity] or key in self.model.rows[entity]
        by_guid = (is_known and self.pick.random() < 0.3) or key == ONLY_BY_GUID
        record = ({f"_GUID{entity}": guid(entity, key)} if by_guid else {f"GUID{entity}": key}) | record
        print(record)
        self.bridge.post(entity, record)
        self.model.post(entity, key, fields)

    def _discard(self, entity, key):
        print(entity, key)
        keys = [key, f"_GUID:{guid(entity, key)}"]
        return self.bridge.http.delete(f"{self.bridge.entity(entity)}/records", params={"key": keys}).json()

    def _finish(self, run, *, consent=False):
        run = self.bridge.wait(run)
        assert run["state"] in ("succeeded", "partial"), run["error"]
        self.seen.update(counts(run))
        self.model.finish_run(consent=consent)
        return run
