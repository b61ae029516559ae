"""A post that waits for its run, and a program that looks at its run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app import IngestRefused, IntegrationAdapter, Settings, open_bridge
from tests.lab.processes import eventually


def outcomes(reply):
    return {result["key"]: result["outcome"] for result in reply["results"]}


@pytest.mark.parametrize("history_days", [30, 0])
def test_each_record_gets_its_outcome(serve, meadow, either_database, history_days):
    bridge = serve(HistoryDays=history_days)
    bridge.deliver(
        "Order", [{"GUIDOrder": key} for key in ("same", "edit", "gone")] + [{"GUIDOrder": "old", "Total": "?"}]
    )
    orders = [{"GUIDOrder": "same"}, {"GUIDOrder": "edit", "Total": 1}, {"GUIDOrder": "gone", "Deleted": True}]
    orders += [{"GUIDOrder": "new"}, {"GUIDOrder": "bad", "Total": "x"}, {"GUIDOrder": "child", "GUIDCustomer": 1}]

    reply = bridge.post(
        "Order", [*orders, {"GUIDOrder": "never", "Deleted": True}], run=True, retry_failed=False, wait=30
    )

    assert list(outcomes(reply).values()) == [
        "unchanged",
        "updated",
        "deleted",
        "created",
        "failed",
        "waiting",
        "unchanged",
    ]
    assert (reply["run"]["state"], reply["run"]["counts"]["failed"]) == ("partial", 1)
    new, bad, row = reply["results"][3], reply["results"][4], meadow.rows("Order")[-1]
    assert (new["guid"], new["id"], new["problem"]) == (row["GUIDOrder"], row["IDOrder"], None)
    assert (bad["id"], bad["problem"]["code"], bad["problem"]["field"]) == (None, "invalid_value", "Total")


def test_stale_skipped_and_rejected_records_are_told_apart(serve, meadow):
    bridge = serve(VersionField="v", PerformDeletes=False)
    bridge.deliver("Customer", [{"GUIDCustomer": key, "v": 2, "Name": "A"} for key in "ab"])
    posts = [{"GUIDCustomer": "a", "v": 1, "Name": "B"}, {"GUIDCustomer": "b", "v": 3, "Deleted": True}, {"v": 1}]

    reply = bridge.post("Customer", posts, run=True, wait=30, partial=True)

    assert (outcomes(reply), len(reply["rejected"])) == ({"a": "stale", "b": "skipped"}, 1)


def test_a_wait_that_runs_out_says_pending_and_a_repeat_of_the_request_gets_the_outcome(serve, meadow):
    def post(bridge, wait):
        options = {"params": {"run": True, "wait": wait}, "headers": {"Idempotency-Key": "k"}}
        return bridge.http.post(f"{bridge.entity('Customer')}/records", json={"GUIDCustomer": 1}, **options).json()

    first = post(serve(worker=False), 0.1)
    bridge = serve()
    bridge.wait(first["run"])
    again = post(bridge, 0.1)

    assert (first["run"]["state"], outcomes(first), outcomes(again)) == ("queued", {"1": "pending"}, {"1": "created"})
    assert sorted(again) == ["accepted", "rejected", "results", "run", "warnings"]


def test_a_discarded_update_is_not_called_unchanged(serve, meadow):
    serve().deliver("Customer", {"GUIDCustomer": 1, "Name": "Old"})
    bridge = serve(worker=False)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(bridge.post, "Customer", {"GUIDCustomer": 1, "Name": "New"}, run=True, wait=60)
        [run] = eventually(lambda: bridge.items("/v1/runs", state="queued"))
        bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"key": 1})
        bridge.http.post(f"/v1/runs/{run['id']}/cancel")

    assert outcomes(reply.result()) == {"1": "discarded"}


def test_a_repeat_gets_the_first_outcome_until_the_key_is_erased(serve, meadow):
    def post():
        options = {"params": {"run": True, "wait": 30}, "headers": {"Idempotency-Key": "k"}}
        return bridge.http.post(f"{path}/records", json={"GUIDCustomer": 1, "Active": "private"}, **options).json()

    bridge = serve()
    path = bridge.entity("Customer")
    first = post()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Active": True})

    assert (post(), outcomes(first)) == (first, {"1": "failed"})
    bridge.http.delete(f"{path}/history", params={"key": 1})
    assert "private" not in bridge.stored_text()


@pytest.mark.parametrize(("number", "has_results"), [(1000, True), (1001, False)])
def test_results_are_for_up_to_a_thousand_records(serve, sandbox, number, has_results):
    reply = serve().post("Customer", [{"GUIDCustomer": n} for n in range(number)], run=True, wait=60)
    assert (reply["run"]["state"], "results" in reply) == ("succeeded", has_results)


@pytest.mark.parametrize("params", [{"wait": 5}, {"retry_failed": False}, {"run": True, "wait": "nan"}])
def test_a_parameter_that_cannot_apply_is_refused(serve, params):
    bridge = serve()
    response = bridge.http.post(f"{bridge.entity('Customer')}/records", json={"GUIDCustomer": 1}, params=params)
    assert (response.status_code, bridge.buffer("Customer")) == (422, [])


def test_a_program_adds_records_off_the_event_loop_and_reads_its_runs_problems(configure, meadow, either_database):
    threads = set()

    def orders():
        threads.add(threading.current_thread())
        yield from [{"GUIDOrder": 1}, {"GUIDOrder": 2, "Total": "x"}, {"GUIDOrder": 3, "GUIDCustomer": 9}]

    async def main():
        async with open_bridge(Settings.model_validate(configure())) as bridge:
            adapter = IntegrationAdapter(bridge.systems["default"], "Order")
            with pytest.raises(IngestRefused):
                await adapter.add_source_records_async([{"Total": 1}])
            await adapter.add_source_records_async(orders())
            return await adapter.integrate_records()

    problems = [(problem.key, problem.outcome, problem.code) for problem in asyncio.run(main()).problems]

    assert sorted(problems) == [("2", "failed", "invalid_value"), ("3", "waiting", "missing_reference")]
    assert len(threads - {threading.current_thread()}) == 1
