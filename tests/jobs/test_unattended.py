import asyncio
from datetime import datetime

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.lab.processes import eventually


def states(bridge):
    return [run["state"] for run in bridge.items("/v1/runs")]


def test_runs_start_after_the_interval_and_not_while_nothing_can_move(serve, meadow, clock, either_database):
    bridge = serve(AutoRun={"IntervalSeconds": 0.2})
    bridge.post("Order", [{"GUIDOrder": 1}, {"GUIDOrder": 2, "GUIDCustomer": "absent"}, {"GUIDOrder": 3, "Total": "?"}])

    eventually(lambda: states(bridge) == ["partial"])

    clock.advance(600)
    bridge.start_due_runs()
    assert (states(bridge), len(meadow.rows("Order"))) == (["partial"], 1)


def test_runs_start_once_enough_records_are_pending_and_only_where_asked(serve, meadow):
    bridge = serve(Systems={"crm": {"AutoRun": {"PendingRecords": 2}}})
    bridge.post("Book", [{"GUIDBook": 1}, {"GUIDBook": 2}])
    bridge.of("crm").post("Book", {"GUIDBook": 1})
    bridge.start_due_runs()
    assert states(bridge) == []

    bridge.of("crm").post("Book", {"GUIDBook": 2})

    eventually(lambda: states(bridge) == ["succeeded"])
    assert {row["GUIDBook"] for row in meadow.rows("Book")} == {"CRM-E-Book-1", "CRM-E-Book-2"}


def test_a_parent_from_another_system_wakes_its_waiting_child(serve, meadow):
    references = {"GUIDCustomer": {"Entity": "Customer", "System": "crm"}}
    bridge = serve(AutoRun={"IntervalSeconds": 0.2}, Systems={"crm": {}, "default": {"References": references}})
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    eventually(lambda: states(bridge) == ["partial"])

    bridge.of("crm").post("Customer", {"GUIDCustomer": 1})

    assert eventually(lambda: meadow.rows("Order"))[0]["IDCustomer"] == 1


def test_automatic_runs_back_off_while_they_fail(serve, proxy, clock):
    clock.stop()
    proxy.fault = lambda call: asyncio.sleep(0, httpx.Response(503))
    bridge = serve(AutoRun={"PendingRecords": 1}, RecordPushRetryThreshold=0)
    bridge.post("Book", {"GUIDBook": 1})
    eventually(lambda: states(bridge) == ["failed"])
    proxy.fault = None
    clock.advance(4.9)
    bridge.start_due_runs()
    assert states(bridge) == ["failed"]

    clock.advance(0.2)

    eventually(lambda: states(bridge) == ["succeeded", "failed"])

    second, first = bridge.items("/v1/runs")
    assert (
        datetime.fromisoformat(second["created_at"]) - datetime.fromisoformat(first["finished_at"])
    ).total_seconds() >= 5


def test_any_replica_reports_the_work_of_all_workers(launch, postgres, proxy):
    shared = {"DatabaseURL": postgres.new_database()}
    api = launch("serve", "--no-worker", **shared).api
    assert launch("worker", **shared).api.get("/readyz") == {"status": "ready"}
    proxy.once(lambda call: call.is_write, lambda call: asyncio.sleep(0, httpx.Response(503)))

    api.deliver("Book", [{"GUIDBook": 1}, {"GUIDBook": 2}, {"GUIDBook": 3, "PublicationYear": "?"}])

    families = text_string_to_metric_families(api.http.get("/metrics").text)
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }
    assert samples["bridge_records_total", "Book", "created", "default"] == 2
    assert samples["bridge_buffer_records", "Book", "default", "failed"] == 1
    assert samples["bridge_buffer_oldest_seconds", "Book", "default", "failed"] > 0
    assert samples["bridge_run_duration_seconds_count", "default", "integrate", "partial"] == 1
    assert (samples["bridge_meadow_request_seconds_count", "PUT"], samples["bridge_meadow_retries_total",]) == (3, 1)


def test_a_parent_from_a_limited_run_wakes_its_waiting_child(serve, meadow):
    serve().deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1})
    bridge.run(entities=["Customer"])

    serve(AutoRun={"IntervalSeconds": 0.2})

    assert eventually(lambda: meadow.rows("Order"))[0]["IDCustomer"] == 1


def test_failed_records_get_a_second_chance_after_a_while(serve, meadow, proxy, clock):
    proxy.once(lambda call: True, lambda call: asyncio.sleep(0, httpx.Response(404)))
    bridge = serve(AutoRun={"PendingRecords": 1})

    bridge.post("Book", {"GUIDBook": 1})
    eventually(lambda: states(bridge) == ["partial"])

    clock.advance(900)

    eventually(lambda: states(bridge) == ["succeeded", "partial"])
