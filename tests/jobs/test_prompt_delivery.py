"""Single events, beside other work and beside trouble."""

import asyncio

import httpx
import pytest

from app.meadow.transport.slots import Slots
from tests.lab.bridge import counts
from tests.lab.processes import eventually

AT_ONCE = {"IntervalSeconds": 0}


def ended_runs(bridge, number):
    def found():
        runs = bridge.items("/v1/runs")
        return len(runs) >= number and all(run["finished_at"] for run in runs) and runs

    return eventually(found)


def test_a_post_queues_its_run_with_no_round_of_the_scheduler(serve, either_database):
    bridge = serve(worker=False, AutoRun=AT_ONCE)

    bridge.post("Customer", {"GUIDCustomer": 1})

    [run] = eventually(lambda: bridge.items("/v1/runs"))
    assert (run["state"], run["request"]["retry_failed"]) == ("queued", False)


@pytest.mark.slow
def test_routine_runs_can_be_left_out_and_are_pruned_early_with_their_history_kept(
    serve, meadow, clock, either_database
):
    bridge = serve(AutoRun=AT_ONCE)
    for n in range(25):
        bridge.post("Customer", {"GUIDCustomer": n, "Active": "perhaps" if n == 1 else True})
        runs = ended_runs(bridge, n + 1)
    first, with_problem = runs[-1], runs[-2]
    assert bridge.items("/v1/runs", routine=False) == [with_problem]

    clock.advance(601)
    bridge.prune()

    assert bridge.items("/v1/runs") == [*runs[:20], with_problem]
    assert counts(bridge.revert(first)) == {"deleted": 1}


def test_a_run_that_someone_starts_reads_the_schema_again(serve, meadow, proxy):
    bridge = serve()
    for n in range(2):
        bridge.deliver("Customer", {"GUIDCustomer": n})

    assert [call.path for call in proxy.calls].count("Customer/Schema") == 2


def test_an_unreadable_table_holds_up_only_its_records_and_their_children(serve, lab, clock):
    clock.stop()
    bridge = serve(RecordPushRetryThreshold=1, AutoRun={"PendingRecords": 3})
    bridge.post("Author", {"GUIDAuthor": 1})
    bridge.post("BookAuthorJoin", {"GUIDBookAuthorJoin": 1, "GUIDAuthor": 1})
    lab.sql("RENAME TABLE Author TO Away")
    try:
        bridge.post("Customer", {"GUIDCustomer": 1})
        [run] = ended_runs(bridge, 1)
        bridge.post("Customer", {"GUIDCustomer": 2})
        during_backoff, _ = ended_runs(bridge, 2)
    finally:
        lab.sql("RENAME TABLE Away TO Author")

    assert (run["state"], counts(run)) == ("failed", {"created": 1, "remaining": 2})
    assert run["error"].endswith("This holds up Author, BookAuthorJoin.")
    assert (during_backoff["request"]["entities"], counts(during_backoff)) == (["Customer"], {"created": 1})
    assert counts(bridge.run()) == {"created": 2}


def test_an_outage_is_not_waited_out_for_each_entity(serve, meadow, proxy):
    async def outage(_call):
        return httpx.Response(503)

    bridge, proxy.fault = serve(RecordPushRetryThreshold=2), outage
    for entity in ("Author", "Book", "Customer"):
        bridge.post(entity, {f"GUID{entity}": 1})

    assert (bridge.run()["retries"], len(proxy.calls)) == (2, 5)


@pytest.mark.parametrize(("is_other_active", "held"), [(False, 4), (True, 3)])
def test_a_load_leaves_a_slot_free_while_another_system_is_active(is_other_active, held):
    async def main():
        slots, holders, release = Slots(4), [], asyncio.Event()

        async def request(system):
            async with slots.held_by(system):
                holders.append(system)
                await (release.wait() if system == "load" else asyncio.sleep(0))

        await request("events" if is_other_active else None)
        holders.clear()
        tasks = [asyncio.create_task(request("load")) for _ in range(9)]
        await asyncio.sleep(0)
        at_first = len(holders)
        tasks += [asyncio.create_task(request("events"))]
        tasks.pop(5).cancel()
        await asyncio.sleep(0)
        release.set()
        await asyncio.gather(*tasks)
        return at_first, holders.index("events"), len(holders), slots.are_taken

    assert asyncio.run(main()) == (held, held, 9, False)


def test_bulk_create_gives_the_same_rows_and_names_a_refusal(serve, lab, proxy):
    bridge = serve(BulkCreate=True, RecordThresholdForBulkUpsert=0)
    first = bridge.deliver("Coupon", [{"GUIDCoupon": n, "Code": f"C{n % 4}"} for n in range(5)])
    second = bridge.deliver("Coupon", [{"GUIDCoupon": n, "Code": f"D{n}"} for n in range(5)])

    assert (counts(first), counts(second)) == ({"created": 4, "failed": 1}, {"updated": 4, "created": 1})
    assert "Duplicate entry" in bridge.problems(first)[0]["detail"]
    assert [call.path for call in proxy.writes].count("Coupons") == 1
    assert {row["GUIDCoupon"]: row["IDCoupon"] for row in lab.rows("Coupon")} == {
        entry["guid"]: entry["id"] for entry in bridge.guid_map("Coupon").values()
    }


def test_a_posts_dry_run_sees_the_map_and_leaves_nothing_behind(serve, meadow, either_database):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": "A"} for key in "ab"])
    before = bridge.stored_text().partition("bridge_")[0]

    posts = [{"GUIDCustomer": "a", "Name": "A"}, {"GUIDCustomer": "b", "Name": "B"}, {"GUIDCustomer": "c"}]
    customers = bridge.post("Customer", posts, dry_run=True)["run"]
    orders = bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"}, dry_run=True)["run"]

    assert (counts(customers), counts(orders)) == ({"unchanged": 1, "updated": 1, "created": 1}, {"created": 1})
    assert bridge.stored_text().partition("bridge_")[0] == before


def test_a_record_that_waits_for_its_turn_at_meadow_can_still_be_discarded(serve, meadow):
    bridge = serve(AutoRun=AT_ONCE, Meadow={"RequestsPerSecond": 0.5})
    bridge.post("Customer", {"GUIDCustomer": 1})
    eventually(lambda: "INTG-DEF-E-Customer-1" in bridge.stored_text() and not bridge.count_noted_as_sent())

    reply = bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"key": 1}).json()

    ended_runs(bridge, 1)
    assert (reply["discarded"], reply["in_flight"], meadow.rows("Customer")) == (1, 0, [])
