import asyncio
import signal
import time

import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import LOST, Hold, lose_reply

pytestmark = pytest.mark.usefixtures("either_database")


def is_write(call):
    return call.is_write


def customers(number, name="A"):
    return [{"GUIDCustomer": n, "Name": name} for n in range(number)]


def answering(status, **options):
    async def fault(call):
        return httpx.Response(status, **options) if call.is_write else None

    return fault


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [0, 1000])
@pytest.mark.parametrize("change", [{"Name": "B"}, {"Deleted": True}])
def test_a_database_that_goes_down_after_the_lookup_fails_no_record(serve, lab, proxy, threshold, change):
    bridge, hold = serve(RecordThresholdForBulkUpsert=threshold), Hold()
    bridge.deliver("Customer", customers(1))
    proxy.once(is_write, hold)
    run = bridge.post("Customer", {"GUIDCustomer": 0, **change}, run=True)["run"]
    assert hold.reached.wait(30)
    lab.stop_database()
    hold.released.set()

    run = bridge.wait(run)

    assert (run["state"], counts(run)) == ("failed", {"remaining": 1})
    assert "ECONNREFUSED" in run["error"]
    assert [item["state"] for item in bridge.buffer("Customer")] == ["pending"]
    assert lab.server.poll() is None
    lab.start_database()
    assert bridge.run()["state"] == "succeeded"
    assert lab.rows("Customer")[0].items() >= change.items()


def test_a_write_of_unknown_outcome_is_never_skipped_later(serve, meadow, proxy):
    bridge = serve(RecordPushRetryThreshold=0)
    bridge.deliver("Customer", customers(1, "A"))
    proxy.once(is_write, lose_reply)
    assert bridge.deliver("Customer", customers(1, "B"))["state"] == "failed"
    assert meadow.rows("Customer")[0]["Name"] == "B"

    assert counts(bridge.deliver("Customer", customers(1, "A"))) == {"updated": 1}
    assert meadow.rows("Customer")[0]["Name"] == "A"


def test_a_lost_reply_is_retried_without_a_duplicate(serve, meadow, proxy):
    proxy.once(is_write, lose_reply)
    assert counts(serve(RecordThresholdForBulkUpsert=0).deliver("Customer", customers(50))) == {"created": 50}
    assert len(meadow.rows("Customer")) == 50


@pytest.mark.slow
def test_keys_are_not_sent_again_while_meadow_works_through_a_timed_out_batch(serve, meadow, proxy):
    times = {}

    async def trickle(call):
        async with httpx.AsyncClient() as http:
            for record in call.records:
                await asyncio.sleep(0.2)
                await http.put(f"{meadow.url}Customer/Upsert", json=record)
        times["writes meanwhile"] = len(proxy.writes)
        return LOST

    proxy.once(is_write, trickle)
    bridge = serve(RecordThresholdForBulkUpsert=0, Meadow={"RequestTimeout": 500, "SettleTime": 1000})

    assert counts(bridge.deliver("Customer", customers(15))) == {"created": 15}
    assert (times, len(meadow.rows("Customer"))) == ({"writes meanwhile": 1}, 15)


def test_a_value_posted_while_the_old_one_is_in_flight_goes_with_the_next_run(serve, meadow, proxy):
    bridge, hold = serve(), Hold()
    proxy.once(is_write, hold)
    run = bridge.post("Customer", customers(1, "old"), run=True)["run"]
    assert hold.reached.wait(30)
    bridge.post("Customer", customers(1, "new"))
    hold.released.set()

    assert counts(bridge.wait(run)) == {"created": 1}
    assert [item["record"]["Name"] for item in bridge.buffer("Customer", state="pending")] == ["new"]
    assert counts(bridge.run()) == {"updated": 1}
    assert [row["Name"] for row in meadow.rows("Customer")] == ["new"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_same_run_resumes_after_a_signal(launch, meadow, proxy, number):
    service, hold = (
        launch(RecordThresholdForBulkUpsert=0, BulkUpsertBatchSize=10, Meadow={"Concurrency": 1}),
        Hold(after=True),
    )
    proxy.once(lambda call: len(proxy.writes) == 3, hold)
    run = service.api.post("Customer", customers(60), run=True)["run"]
    assert hold.reached.wait(30)

    service.process.send_signal(number)
    time.sleep(0.5)
    hold.released.set()
    assert service.process.wait(30) == (0 if number == signal.SIGTERM else -number)
    assert len(meadow.rows("Customer")) == 30
    service.start_after_lease()

    run = service.api.wait(run)
    assert (run["state"], counts(run), len(meadow.rows("Customer"))) == ("succeeded", {"created": 60}, 60)
    if number == signal.SIGTERM:
        assert len(proxy.writes) == 6


def test_a_cancel_stops_the_retries_and_is_not_undone_by_automatic_runs(serve, meadow, proxy):
    proxy.fault = answering(503, headers={"Retry-After": "120"})
    bridge = serve(RecordPushRetryThreshold=50, AutoRun={"PendingRecords": 1})
    bridge.post("Customer", customers(20))
    eventually(lambda: proxy.writes)
    [run] = bridge.items("/v1/runs")

    bridge.http.post(f"/v1/runs/{run['id']}/cancel")

    run = bridge.get(f"/v1/runs/{run['id']}", wait=30)
    assert (run["state"], counts(run), len(bridge.buffer("Customer", state="pending"))) == (
        "cancelled",
        {"remaining": 20},
        20,
    )
    bridge.start_due_runs()
    assert (len(bridge.items("/v1/runs")), bridge.items("/v1/systems")[0]["auto_run_paused"]) == (1, True)


def test_no_batch_starts_once_the_runs_own_process_has_accepted_a_cancel(serve, meadow, proxy, monkeypatch):
    monkeypatch.setattr("app.runs.executor._WATCH_SECONDS", 60)
    bridge, hold = serve(RecordThresholdForBulkUpsert=0, BulkUpsertBatchSize=10, Meadow={"Concurrency": 1}), Hold()
    proxy.once(is_write, hold)
    run = bridge.post("Customer", customers(60), run=True)["run"]
    assert hold.reached.wait(30)

    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    hold.released.set()

    run = bridge.wait(run)
    assert (run["state"], counts(run)) == ("cancelled", {"created": 10, "remaining": 50})
    assert (len(meadow.rows("Customer")), len(bridge.buffer("Customer", state="pending"))) == (10, 50)


@pytest.mark.slow
def test_a_cancel_does_not_wait_for_a_request_that_hangs(serve, proxy):
    bridge, hold = serve(), Hold()
    proxy.once(is_write, hold)
    run = bridge.post("Customer", customers(1), run=True)["run"]
    assert hold.reached.wait(30)

    bridge.http.post(f"/v1/runs/{run['id']}/cancel")

    assert bridge.get(f"/v1/runs/{run['id']}", wait=30)["state"] == "cancelled"
    hold.released.set()


@pytest.mark.parametrize(
    "fault", [answering(500, json={"Error": "boom"}), answering(503), answering(200, text="<html>")]
)
def test_retries_are_bounded_and_leave_the_records_pending(serve, proxy, fault):
    proxy.fault, bridge = fault, serve(RecordPushRetryThreshold=2)

    run = bridge.deliver("Customer", customers(1))

    assert (run["state"], len(proxy.writes)) == ("failed", 3)
    assert [item["state"] for item in bridge.buffer("Customer")] == ["pending"]


def test_replies_are_matched_by_guid_and_a_stray_row_is_an_error(serve, meadow, proxy):
    async def shuffled_and_renamed(call):
        first, *rest = (await call.forward()).json()
        return httpx.Response(200, json=[*reversed(rest), first | {"GUIDCustomer": "SOMETHING-ELSE"}])

    proxy.once(is_write, shuffled_and_renamed)
    bridge = serve(RecordThresholdForBulkUpsert=0)

    run = bridge.deliver("Customer", customers(4))

    assert [(problem["key"], problem["code"]) for problem in bridge.problems(run)] == [("0", "unmatched_reply")]
    ids = {row["GUIDCustomer"]: row["IDCustomer"] for row in meadow.rows("Customer")}
    assert [item["id"] == ids[item["guid"]] for item in bridge.guid_map("Customer").values()] == [True] * 3


def test_a_record_discarded_during_a_run_leaves_its_counts(serve, proxy):
    bridge, hold = serve(), Hold()
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 0})
    proxy.once(is_write, hold)
    run = bridge.post("Customer", customers(1), run=True)["run"]
    assert hold.reached.wait(30)
    assert counts(bridge.get(f"/v1/runs/{run['id']}")) == {"remaining": 2}
    assert bridge.http.delete(f"{bridge.entity('Customer')}/guid-map").status_code == 409

    bridge.http.delete(f"{bridge.entity('Order')}/records", params={"key": 1})
    hold.released.set()

    run = bridge.wait(run)
    assert (run["state"], counts(run)) == ("succeeded", {"created": 1})


def test_another_writer_cannot_keep_a_run_settling(serve, meadow, proxy):
    async def ever_changing(call):
        if call.is_write:
            return await lose_reply(call) if len(proxy.writes) == 1 else None
        answer = (await call.forward()).json()
        return httpx.Response(
            200, json=[row | {"UpdateDate": len(proxy.calls)} for row in answer] if isinstance(answer, list) else answer
        )

    proxy.fault, bridge = ever_changing, serve()
    run = bridge.post("Customer", customers(1), run=True)["run"]
    assert bridge.get(f"/v1/runs/{run['id']}", wait=30)["state"] == "succeeded"


@pytest.mark.parametrize("status", [403, 413])
def test_a_proxy_that_objects_to_one_record_fails_it_alone(serve, proxy, status):
    proxy.fault = lambda call: asyncio.sleep(0, httpx.Response(status) if b"objectionable" in call.body else None)
    records = [*customers(3), {"GUIDCustomer": "x", "Name": "objectionable"}]
    assert counts(serve(RecordThresholdForBulkUpsert=0).deliver("Customer", records)) == {"created": 3, "failed": 1}
