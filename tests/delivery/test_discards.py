"""A discard stops what has not left, and a held delete leaves only when someone says so."""

import asyncio

import httpx
import pytest

from app.delivery.send import send_log
from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold, lose_reply

pytestmark = pytest.mark.usefixtures("either_database")


def customers(keys, **fields):
    return [{"GUIDCustomer": key, **fields} for key in keys]


def discard(bridge, entity="Customer", **filters):
    return bridge.http.delete(f"{bridge.entity(entity)}/records", params=filters).json()


def deleted(meadow):
    return sum(row["Deleted"] for row in meadow.rows("Customer"))


def hold_all_writes(proxy):
    hold = Hold()
    proxy.calls.clear()
    proxy.fault = lambda call: hold(call) if call.is_write else asyncio.sleep(0)
    return hold


def test_only_the_deletes_that_were_sent_land_after_a_discard(launch, meadow, proxy, either_database):
    if either_database.startswith("postgresql"):
        launch("worker")
    bridge = launch("serve", *["--no-worker"] * either_database.startswith("postgresql")).api
    bridge.deliver("Customer", customers(range(2500)))
    hold = hold_all_writes(proxy)
    run = bridge.post("Customer", customers(range(2500), Deleted=True), run=True)["run"]
    eventually(lambda: len(proxy.writes) == 8)

    reply = discard(bridge, state="pending")
    hold.released.set()

    run = bridge.wait(run)
    assert (deleted(meadow), reply) == (8, {"discarded": 2492, "in_flight": 8})
    assert (run["state"], counts(run), bridge.overview("Customer")["mapped"]) == ("succeeded", {"deleted": 8}, 2492)


def test_a_batch_leaves_without_its_discarded_records_even_if_they_are_posted_again(serve, meadow, proxy):
    bridge = serve(RecordThresholdForBulkUpsert=0, BulkUpsertBatchSize=3, Meadow={"Concurrency": 1})
    hold = hold_all_writes(proxy)
    run = bridge.post("Customer", customers(range(6), Name="old"), run=True)["run"]
    assert hold.reached.wait(30)

    assert discard(bridge, key=[0, 3, 4]) == {"discarded": 2, "in_flight": 1}
    bridge.post("Customer", customers([4], Email="new"))
    hold.released.set()

    assert (counts(bridge.wait(run)), counts(bridge.run())) == ({"created": 4}, {"created": 1})
    assert [(row["GUIDCustomer"][-1], row["Name"]) for row in meadow.rows("Customer")] == [
        *((key, "old") for key in "0125"),
        ("4", ""),
    ]


def test_a_request_that_meadow_turned_away_is_discarded_and_not_tried_again(serve, meadow, proxy):
    hold = Hold()

    async def busy_then_slow(call):
        if call.is_write and len(proxy.writes) == 1:
            return httpx.Response(503)
        return await hold(call) if proxy.writes else None

    proxy.fault, bridge = busy_then_slow, serve()
    run = bridge.post("Customer", customers([1]), run=True)["run"]
    assert hold.reached.wait(30)

    assert discard(bridge, key=1) == {"discarded": 1, "in_flight": 0}
    hold.released.set()

    assert (counts(bridge.wait(run)), meadow.rows("Customer")) == ({}, [])


def test_a_write_of_unknown_outcome_counts_as_in_flight(serve, meadow, proxy):
    bridge = serve(RecordPushRetryThreshold=0)
    proxy.once(lambda call: call.is_write, lose_reply)
    assert bridge.deliver("Customer", customers([1]))["state"] == "failed"

    assert (discard(bridge, key=1), len(meadow.rows("Customer"))) == ({"discarded": 0, "in_flight": 1}, 1)


CHANGES = {
    "an unrelated discard": lambda bridge, _: discard(bridge, state="failed"),
    "a discard of some of them": lambda bridge, _: discard(bridge, key=list(range(2, 16))),
    "a forgotten map": lambda bridge, _: (
        discard(bridge, key="bad"),
        bridge.http.delete(f"{bridge.entity('Customer')}/guid-map"),
    ),
    "a larger share": lambda _, serve: serve(MaxDeleteFraction=1),
    "no guard": lambda _, serve: serve(),
    "deletes switched off": lambda _, serve: serve(PerformDeletes=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_held_deletes_stay_held_whatever_else_changes(serve, meadow, change):
    bridge = serve(MaxDeleteFraction=0.5)
    bridge.deliver("Customer", [*customers(range(20)), {"GUIDCustomer": "bad", "Active": "?"}])
    bridge.deliver("Customer", customers(range(16), Deleted=True))
    bridge.deliver("Customer", customers(range(20, 40)))

    changed = CHANGES[change](bridge, serve)
    bridge = changed if isinstance(changed, type(bridge)) else bridge
    bridge.run()

    held = len(bridge.buffer("Customer", code="deletes_held"))
    assert (deleted(meadow), held) == (0, 2 if "some" in change else 16)
    serve(MaxDeleteFraction=0.5).run(allow_deletes=True)
    assert deleted(meadow) == held


def test_a_newer_record_releases_its_own_key_and_no_other(serve, meadow):
    bridge = serve(MaxDeleteFraction=0.5)
    bridge.deliver("Customer", customers(range(4)))
    bridge.deliver("Customer", customers(range(3), Deleted=True))

    assert counts(bridge.deliver("Customer", customers([0, 1], Name="kept"))) == {"updated": 2, "waiting": 1}
    assert deleted(meadow) == 0


def test_deletes_are_held_even_if_their_run_never_reaches_them(serve, meadow, proxy):
    bridge = serve(MaxDeleteFraction=0.5, RecordPushRetryThreshold=0)
    bridge.deliver("Customer", customers(range(4)))
    proxy.once(lambda call: True, lambda call: asyncio.sleep(0, httpx.Response(503)))
    assert bridge.deliver("Customer", customers(range(3), Deleted=True))["state"] == "failed"

    assert (counts(serve(MaxDeleteFraction=1).run()), deleted(meadow)) == ({"waiting": 3}, 0)


@pytest.mark.slow
def test_deletes_that_were_noted_ahead_count_as_unsent_again_once_meadow_stalls(serve, meadow, proxy, monkeypatch):
    monkeypatch.setattr(send_log, "_AHEAD_SECONDS", 2)  # So that any machine is quick enough to note ahead.
    bridge, hold = serve(RecordThresholdForBulkUpsert=0), Hold()
    bridge.deliver("Customer", customers(range(400)))
    proxy.calls.clear()
    proxy.fault = lambda call: hold(call) if call.is_write and len(proxy.writes) > 100 else asyncio.sleep(0)
    run = bridge.post("Customer", customers(range(400), Deleted=True), run=True)["run"]
    eventually(lambda: deleted(meadow) + 8 == len(proxy.writes) > 100)
    eventually(lambda: bridge.count_noted_as_sent() == 8)

    reply = discard(bridge, state="pending")
    hold.released.set()

    assert counts(bridge.wait(run)) == {"deleted": 400 - reply["discarded"]}
    assert (deleted(meadow), reply["in_flight"]) == (400 - reply["discarded"], 8)
