"""The fault test: numbered records flow in while everything breaks, and Meadow's own tables are the judge.

`./run soak` runs its long form.
"""

import argparse
import asyncio
import itertools
import logging
import math
import random
import signal
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import httpx

from app.records.options import AdapterOptions
from tests.faults import judge
from tests.faults.upstream import EVENTS, OPTIONS, TYPED_IN, Post, Upstream
from tests.lab.bridge import BridgeProcess
from tests.lab.meadow import RealMeadow
from tests.lab.postgres import Postgres
from tests.lab.processes import eventually
from tests.lab.proxy import LOST, Proxy

QUICK_KINDS = (
    "kill the service",
    "stop the service",
    "kill Meadow",
    "restart its database",
    "lose a reply",
    "delay a reply",
)
PAUSE, RESTART_OURS = "pause the worker", "restart our database"
TIMEOUT_MS = 3000
_TAKEOVER_SECONDS = 25
_DAMAGED = 100
_MOST_RUNS = 5


class Soak(ExitStack):
    """With `postgres`, which is its own to restart, that is our database. Otherwise SQLite is."""

    def __init__(self, meadow, postgres, folder, seed, **options):
        super().__init__()
        self.meadow, self.injected, self._postgres, self._folder = meadow, Counter(), postgres, folder
        self.struck_routes = Counter()
        self.kinds = (*QUICK_KINDS, PAUSE, *([RESTART_OURS] if postgres else []))
        self.upstream, self._random = Upstream(random.Random(seed)), random.Random(seed + 1)
        self.proxy = self.enter_context(Proxy(meadow.url).running())
        self._config = {
            "DatabaseURL": postgres.new_database() if postgres else f"sqlite:///{folder}/bridge.db",
            "Meadow": {"ServerURL": self.proxy.url, "RequestTimeout": TIMEOUT_MS},
            "RecordThresholdForBulkUpsert": 20,
            "Systems": {"default": {"Entities": OPTIONS, "Events": EVENTS}},
            **options,
        }
        self.service = self.enter_context(BridgeProcess(folder, self._config))
        self._sender = self.enter_context(ThreadPoolExecutor(1))
        meadow.sql(
            "INSERT INTO Coupon (GUIDCoupon, Code) VALUES " + ", ".join(f"('typed-{n}', 'K{n}')" for n in TYPED_IN)
        )

    def run(self, keys, faults, only=None):
        """Each fault strikes as Meadow receives a write, while records are still flowing in. Then come a repair and a
        revert, with a fault each. The slow kinds strike a third as often as the quick ones.

        Delivery must keep up, or all faults would strike the first entities, and the last would be delivered in peace.
        """
        turn = (only,) if only else (*self.kinds, *QUICK_KINDS, *QUICK_KINDS)
        kinds = list(itertools.islice(itertools.cycle(turn), faults))
        self._random.shuffle(kinds)
        for kind in kinds:
            self._until_pending(most=keys // faults)
            rounds = [self.upstream.posts(keys // faults // 2 + 4) for _ in range(2)]
            spared = self._random.randrange(keys // faults)
            self._during(kind, lambda rounds=rounds: [self._feed(posts) for posts in rounds], spared)
        self._feed(self.upstream.last_posts())
        self._until_it_succeeds()
        self._repair()
        self._revert()

    def faults_found(self):
        found = judge.differences(self.meadow, self.service.api, self.upstream.expected)
        return found + judge.of_merges_and_holds(self.meadow, self.service.api, self.upstream.authors)

    def _repair(self):
        self.meadow.sql(f"DELETE FROM Customer ORDER BY IDCustomer LIMIT {_DAMAGED}")
        self.meadow.sql(f"UPDATE `Order` SET Status = 'edited' WHERE NOT Deleted LIMIT {_DAMAGED}")
        self._during("kill the service", lambda: self._until_it_succeeds(kind="reconcile", repair=True))

    def _revert(self):
        api, keys = self.service.api, list(self.upstream.expected["Order"])[: 2 * _DAMAGED]
        earlier = api.get("/v1/runs", limit=1)["items"][0]["id"]
        wrong = [{"GUIDOrder": key, "Status": "wrong", "GUIDCustomer": 0, "Deleted": key % 5 == 0} for key in keys]
        self._during("lose a reply", lambda: self._feed([Post("Order", wrong)]))
        self._until_it_succeeds()
        writing = [run for run in api.items("/v1/runs") if run["id"] > earlier and run["counts"]["total"]]
        self._during(
            "kill the service", lambda: [self._until_it_succeeds(kind="revert", run=run["id"]) for run in writing]
        )

    def _until_it_succeeds(self, **request):
        def ended(run):
            with suppress(httpx.HTTPError):  # The service may be restarting, and then resumes the run.
                return self.service.api.wait(run)
            return None

        for _ in range(_MOST_RUNS):
            self._revive_meadow()
            run = eventually(partial(ended, self.service.api.start(**request)), 900, "the end of a run")
            if run["state"] == "succeeded":
                return
        raise AssertionError(f"{run} has the problems {self.service.api.problems(run)[:5]}")

    def _feed(self, posts):
        for entity, records, params in posts:
            options = {
                "json": {} if entity == "events/replay" else records,
                "params": params,
                "headers": {"Idempotency-Key": str(uuid.uuid4())},
            }
            path = (
                f"{self.service.api.entity(entity)}/records" if entity[0].isupper() else f"/v1/systems/default/{entity}"
            )
            eventually(lambda path=path, options=options: self._post(path, **options), 120, "a post")
        self._post("/v1/systems/default/runs")
        time.sleep(0.3)

    def _post(self, path, **options):
        with suppress(httpx.HTTPError):
            return self.service.api.http.post(path, **options).status_code == 202
        return False

    def _until_pending(self, most):
        while self._pending() > most:
            self._revive_meadow()
            self._post("/v1/systems/default/runs")
            time.sleep(0.3)

    def _during(self, kind, work, spared=0):
        """The fault strikes after that many rows have been written."""
        struck = threading.Event()

        def is_due(call):
            nonlocal spared
            spared -= call.is_write and (len(call.records) if call.body else 1)
            return spared < 0

        async def strike(call):
            self.struck_routes[f"{call.method} {call.path.partition('/')[0]}"] += 1
            struck.set()
            answer = await call.forward()
            if kind == "delay a reply":
                await asyncio.sleep(TIMEOUT_MS / 1000 + 0.5)
            return LOST if kind == "lose a reply" else answer

        self.proxy.calls.clear()
        self.proxy.once(is_due, strike)
        working = self._sender.submit(work)
        while not struck.wait(1) and not (working.done() and not self._pending()):
            self._revive_meadow()
            if working.done():
                self._post("/v1/systems/default/runs")
        if struck.is_set():  # Otherwise all arrived before a write could be struck, which does not count.
            time.sleep(self._random.random() * 0.05)
            self._inject(kind)
            self.injected[kind] += 1
        working.result()

    def _pending(self):
        with suppress(httpx.HTTPError):
            return self.service.api.http.get("/v1/systems").raise_for_status().json()["items"][0]["pending"]
        return math.inf

    def _inject(self, kind):
        process = self.service.process
        if kind.endswith("the service"):
            process.kill() if kind.startswith("kill") else process.terminate()
            process.wait()
            self.service.start_after_lease()
        elif kind == "kill Meadow":
            self.meadow.kill_server()
            self.meadow.start_server()
        elif kind == "restart its database":
            self.meadow.stop_database()
            self.meadow.start_database()
        elif kind == RESTART_OURS:
            self._postgres.crash()
            self._postgres.start()
        elif kind == PAUSE:
            process.send_signal(signal.SIGSTOP)
            with BridgeProcess(self._folder, self._config, "worker") if self._postgres else ExitStack() as other:
                time.sleep(_TAKEOVER_SECONDS if self._postgres else TIMEOUT_MS / 1000 + 1)
                process.send_signal(signal.SIGCONT)
                if self._postgres:
                    time.sleep(1)
                    other.process.terminate()
                    other.process.wait()
        self._revive_meadow()

    def _revive_meadow(self):
        if self.meadow.server.poll() not in (None, -signal.SIGKILL):
            self.injected["Meadow crashed by itself"] += 1
            self.meadow.start_server()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=20_000, help="of new orders and customers")
    parser.add_argument("--faults", type=int, default=54)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--only", choices=QUICK_KINDS, help="one kind of fault")
    parser.add_argument("--bulk-create", action=argparse.BooleanOptionalAction, default=AdapterOptions().bulk_create)
    asked = parser.parse_args()
    logging.getLogger("uvicorn.error").disabled = True  # The proxy would report each reply that it loses on purpose.
    with ExitStack() as stack:
        folder, meadow = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(RealMeadow())
        postgres = stack.enter_context(Postgres()) if asked.postgres else None
        soak = stack.enter_context(Soak(meadow, postgres, folder, asked.seed, BulkCreate=asked.bulk_create))
        soak.run(asked.keys, asked.faults, asked.only)
        found, struck = soak.faults_found(), sum(soak.injected[kind] for kind in soak.kinds)
        passing = sum(bool(run["passes"]) for run in soak.service.api.items("/v1/runs"))
    print(
        f"{soak.upstream.posted:,} records, {passing} runs that passed another, {struck} faults: {dict(soak.injected)}"
    )
    print(f"They struck {dict(soak.struck_routes)}")
    print("\n".join(found[:20]) or "Nothing lost, duplicated or mislinked, and the history agrees with Meadow.")
    if found or struck < asked.faults * 0.93:
        raise SystemExit(f"{len(found)} differences; {struck} of {asked.faults} faults struck")


if __name__ == "__main__":
    main()
