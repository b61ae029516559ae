import asyncio
import signal
import time

import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold


@pytest.fixture
def start(launch, postgres):
    shared = {"DatabaseURL": postgres.new_database(), "Systems": {"a": {}, "b": {}}, "RecordThresholdForBulkUpsert": 0}
    return lambda *arguments, **config: launch(*arguments, **shared, **config)


def customers(number, name):
    return [{"GUIDCustomer": n, "Name": f"{name}{n}"} for n in range(number)]


def test_two_systems_come_out_exact_when_a_worker_is_killed(start, meadow, proxy):
    api, workers = start("serve", "--no-worker").api, [start("worker"), start("worker")]
    proxy.fault = lambda call: asyncio.sleep(0.3 * call.is_write)
    runs = []
    for name in "ab":
        api.of(name).post("Order", [{"GUIDOrder": n, "GUIDCustomer": n, "Status": f"{name}{n}"} for n in range(1500)])
        runs.append(api.of(name).post("Customer", customers(1500, name), run=True)["run"])
    eventually(lambda: all(api.get(f"/v1/runs/{run['id']}")["counts"]["created"] for run in runs))
    victim = next(worker for worker in workers if "run_started" in worker.log.read_text())

    victim.kill()

    assert [counts(api.wait(run)) for run in runs] == [{"created": 3000}] * 2
    assert any('"attempt": 2' in worker.log.read_text() for worker in workers if worker is not victim)
    names = {row["IDCustomer"]: row["Name"] for row in meadow.rows("Customer")}
    expected = sorted(f"{name}{n}" for name in "ab" for n in range(1500))
    assert sorted(names.values()) == expected
    assert sorted((row["Status"], names[row["IDCustomer"]]) for row in meadow.rows("Order")) == [
        (name, name) for name in expected
    ]


def test_a_paused_worker_that_wakes_up_sends_and_records_nothing(start, meadow, proxy):
    slowly = {"BulkUpsertBatchSize": 10, "Meadow": {"Concurrency": 1}}
    api, sleeper, hold = start("serve", "--no-worker").api, start("worker", **slowly), Hold(after=True)
    proxy.once(lambda call: call.is_write, hold)
    run = api.post("Customer", customers(50, "old"), run=True)["run"]
    assert hold.reached.wait(30)
    sleeper.process.send_signal(signal.SIGSTOP)
    hold.released.set()
    other = start("worker")
    assert counts(api.wait(run)) == {"created": 50}
    api.deliver("Customer", customers(50, "new"))
    writes = len(proxy.writes)

    sleeper.process.send_signal(signal.SIGCONT)

    eventually(lambda: "run_superseded" in sleeper.log.read_text())
    assert (len(proxy.writes), counts(api.wait(run))) == (writes, {"created": 50})
    assert {row["Name"][:3] for row in meadow.rows("Customer")} == {"new"}
    other.kill()
    assert counts(api.of("a").deliver("Customer", customers(1, "later"))) == {"created": 1}


def test_a_restart_of_postgresql_loses_nothing(start, postgres, meadow, proxy):
    api, hold = start("serve").api, Hold(after=True)
    proxy.once(lambda call: call.is_write, hold)
    run = api.post("Customer", customers(1500, "c"), run=True)["run"]
    assert hold.reached.wait(30)

    postgres.crash()
    hold.released.set()
    try:
        assert api.http.post(f"{api.entity('Book')}/records", json={"GUIDBook": 1}).status_code == 503
        assert (api.http.get("/readyz").status_code, api.http.get("/healthz").status_code) == (503, 200)
        time.sleep(4)
    finally:
        postgres.start()

    assert (counts(api.wait(run)), len(meadow.rows("Customer"))) == ({"created": 1500}, 1500)
    assert counts(api.deliver("Book", {"GUIDBook": 1})) == {"created": 1}


def test_a_workers_health_port_is_on_the_configured_host(launch, postgres):
    worker = launch("worker", DatabaseURL=postgres.new_database(), Host="0.0.0.0")
    assert httpx.get(f"http://127.0.0.2:{worker.port}/healthz", trust_env=False).json() == {"status": "ok"}
