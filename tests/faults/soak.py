"""The fault test: numbered records flow in while everything breaks, and Meadow's own tables are the judge.

`./run soak` runs its long form.
"""

import argparse
import asyncio
import json
import logging
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import httpx

from tests.lab.bridge import BridgeProcess, counts
from tests.lab.meadow import RealMeadow
from tests.lab.postgres import Postgres
from tests.lab.processes import eventually
from tests.lab.proxy import LOST, Proxy

KINDS = ("kill the service", "stop the service", "kill Meadow", "restart its database", "lose a reply", "delay a reply")
TIMEOUT_MS = 3000


@dataclass
class Upstream:
    """Makes the records, and knows what Meadow should hold in the end."""

    random: random.Random
    names: dict = field(default_factory=dict)
    orders: dict = field(default_factory=dict)  # None once deleted.
    posted: int = 0

    def requests(self, size):
        """New orders come before their customers; then edits, new parents, deletes and restores."""
        tag, pick = f"v{self.posted}", self.random
        new_customers = range(len(self.names), len(self.names) + size // 4)
        customers = [*new_customers, *pick.sample(range(len(self.names)), min(len(self.names), size // 8))]
        self.names |= dict.fromkeys(customers, tag)
        records = []
        old = pick.sample(range(len(self.orders)), min(len(self.orders), size // 4))
        for key in [*range(len(self.orders), len(self.orders) + size * 3 // 4), *old]:
            if key in self.orders and pick.random() < 0.3:
                self.orders[key] = None
                records.append({"GUIDOrder": key, "Deleted": True})
            else:
                self.orders[key] = (tag, pick.randrange(len(self.names)))
                records.append({"GUIDOrder": key, "Status": tag, "GUIDCustomer": self.orders[key][1]})
        self.posted += len(records) + len(customers)
        return [("Order", records), ("Customer", [{"GUIDCustomer": key, "Name": tag} for key in customers])]


class Soak(ExitStack):
    def __init__(self, meadow, database_url, folder, seed):
        super().__init__()
        self.meadow, self.injected = meadow, Counter()
        self.upstream, self._random = Upstream(random.Random(seed)), random.Random(seed + 1)
        self.proxy = self.enter_context(Proxy(meadow.url).running())
        config = {
            "DatabaseURL": database_url,
            "Meadow": {"ServerURL": self.proxy.url, "RequestTimeout": TIMEOUT_MS},
            "RecordThresholdForBulkUpsert": 100,
        }
        self.service = self.enter_context(BridgeProcess(folder, config))

    def run(self, keys, faults):
        """Each fault strikes as Meadow receives a write, while a part of the records is still flowing in."""
        kinds = [KINDS[n % len(KINDS)] for n in range(faults)]
        self._random.shuffle(kinds)
        with ThreadPoolExecutor(1) as feeder:
            for kind in kinds:
                fed = feeder.submit(self._feed, [self.upstream.requests(keys // faults // 2 + 4) for _ in range(2)])
                self._inject(kind, fed)
                fed.result()
        api = self.service.api
        eventually(
            lambda: api.run()["state"] == "succeeded" and not api.items("/v1/systems")[0]["pending"],
            600,
            "an empty buffer",
        )

    def faults_found(self):
        api, upstream, found = self.service.api, self.upstream, []
        rows = {}
        for entity in ("Customer", "Order"):
            stored = self.meadow.rows(entity)
            rows[entity] = {int(row[f"GUID{entity}"].rpartition("-")[2]): row for row in stored}
            found += [f"{entity}: {len(stored) - len(rows[entity])} duplicates"] * (len(stored) != len(rows[entity]))
            in_meadow = {
                str(key): (row[f"GUID{entity}"], row[f"ID{entity}"], bool(row["Deleted"]))
                for key, row in rows[entity].items()
            }
            in_map = {key: (item["guid"], item["id"], item["deleted"]) for key, item in api.guid_map(entity).items()}
            found += [f"{entity} map: {difference}" for difference in in_meadow.items() ^ in_map.items()]
            live, overview = sum(not row["Deleted"] for row in stored), api.overview(entity)
            if [overview[name] for name in ("mapped", "pending", "waiting", "failed")] != [live, 0, 0, 0]:
                found.append(f"{entity}: {live} live rows, but {overview}")
        customers = {row["IDCustomer"]: key for key, row in rows["Customer"].items()}
        names = {key: row["Name"] for key, row in rows["Customer"].items()}
        orders = {
            key: (row["Status"], customers.get(row["IDCustomer"]))
            for key, row in rows["Order"].items()
            if not row["Deleted"]
        }
        found += [f"Customer: {difference}" for difference in names.items() ^ upstream.names.items()]
        found += [
            f"Order: {difference}"
            for difference in orders.items() ^ {item for item in upstream.orders.items() if item[1]}
        ]
        return found + [f"run {run['id']}: {counts(run)}" for run in api.items("/v1/runs") if "failed" in counts(run)]

    def _feed(self, rounds):
        for requests in rounds:
            for entity, records in requests:
                key = {"Idempotency-Key": f"{entity}{hash(json.dumps(records))}"}
                path = f"{self.service.api.entity(entity)}/records"
                eventually(
                    lambda path=path, records=records, key=key: self._post(path, json=records, headers=key),
                    120,
                    "a post",
                )
            self._post("/v1/systems/default/runs")
            time.sleep(0.3)

    def _post(self, path, **options):
        with suppress(httpx.HTTPError):
            return self.service.api.http.post(path, **options).status_code == 202
        return False

    def _inject(self, kind, fed):
        struck = threading.Event()

        async def strike(call):
            struck.set()
            answer = await call.forward()
            if kind == "delay a reply":
                await asyncio.sleep(TIMEOUT_MS / 1000 + 0.5)
            return LOST if kind == "lose a reply" else answer

        self.proxy.once(lambda call: call.is_write, strike)
        while not struck.wait(1):
            self._post("/v1/systems/default/runs")
            if fed.done() and not self.service.api.items("/v1/systems")[0]["pending"]:
                return  # Everything arrived before a write could be struck. It does not count as a fault.
        time.sleep(self._random.random() * 0.05)
        if kind.endswith("the service"):
            self.service.process.kill() if kind.startswith("kill") else self.service.process.terminate()
            self.service.process.wait()
            self.service.start()
        elif kind == "kill Meadow":
            self.meadow.kill_server()
            self.meadow.start_server()
        elif kind == "restart its database":
            self.meadow.stop_database()
            self.meadow.start_database()
        self.injected[kind] += 1
        if self.meadow.server.poll() is not None:
            self.injected["Meadow crashed by itself"] += 1
            self.meadow.start_server()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=20_000)
    parser.add_argument("--faults", type=int, default=54)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    asked = parser.parse_args()
    logging.getLogger("uvicorn.error").disabled = True  # The proxy would report each reply that it loses on purpose.
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(Postgres()).new_database() if asked.postgres else f"sqlite:///{folder}/bridge.db"
        soak = stack.enter_context(Soak(stack.enter_context(RealMeadow()), url, folder, asked.seed))
        soak.run(asked.keys, asked.faults)
        found, struck = soak.faults_found(), sum(soak.injected[kind] for kind in KINDS)
    keys = len(soak.upstream.names) + len(soak.upstream.orders)
    print(f"{soak.upstream.posted:,} records for {keys:,} keys, {struck} faults: {dict(soak.injected)}")
    print("\n".join(found[:20]) or "Nothing lost, duplicated or mislinked.")
    if found or struck < asked.faults * 0.93:
        raise SystemExit(f"{len(found)} differences; {struck} of {asked.faults} faults struck")


if __name__ == "__main__":
    main()
