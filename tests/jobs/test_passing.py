"""Small posts go between the pages of a long run, and all else ends as if they had waited."""

import asyncio
import threading

import pytest

from tests.ingest.events.senders import table

pytestmark = pytest.mark.slow

PROMPT = {"AutoRun": {"IntervalSeconds": 0}}
LOAD = [{"GUIDCustomer": n, "Name": "Loaded"} for n in range(3500)]


def during_a_load(bridge, proxy, posts):
    """`posts` is called while the load's first request is on its way. Returns all runs, oldest first."""
    reached, posted = threading.Event(), threading.Event()

    async def wait(call):
        reached.set()
        await asyncio.to_thread(posted.wait, 30)
        await asyncio.sleep(0.25)
        return await call.forward()

    proxy.once(lambda call: call.is_write, wait)
    load = bridge.post("Customer", LOAD, run=True)["run"]
    assert reached.wait(30)
    posts(load)
    posted.set()
    bridge.wait(load)
    bridge.run()
    return [run for run in bridge.items("/v1/runs") if run["id"] >= load["id"]][::-1]


def written(bridge, runs):
    return sorted(
        (write["entity"], write["key"]) for run in runs for write in bridge.items(f"/v1/runs/{run['id']}/records")
    )


def test_small_posts_pass_in_a_run_of_their_own_which_a_revert_of_the_load_spares(
    serve, meadow, proxy, either_database
):
    bridge = serve(**PROMPT)

    def posts(load):
        bridge.post("Customer", [{"GUIDCustomer": "new", "Name": "Event"}, {"GUIDCustomer": 3400, "Tier": "gold"}])
        bridge.post("Order", [{"GUIDOrder": 1, "GUIDCustomer": "new"}, {"GUIDOrder": 2, "GUIDCustomer": 2500}])
        bridge.post("Author", [{"GUIDAuthor": n} for n in range(101)])

    load, *later = during_a_load(bridge, proxy, posts)

    passing = [run for run in later if run["passes"]]
    assert {(run["passes"], run["actor"], run["finished_at"] < load["finished_at"]) for run in passing} == {
        (load["id"], "AutoRun", True)
    }
    assert written(bridge, passing) == [("Customer", "new"), ("Order", "1"), ("Order", "2")]
    assert (load["state"], load["counts"]["created"], len(meadow.rows("Author"))) == ("succeeded", 3500, 101)
    bridge.run(kind="revert", run=load["id"])
    assert table(meadow, "Customer", "Name", "Tier") == {
        "new": ("Event", ""),
        "2500": ("Loaded", ""),
    }


def test_holds_apply_and_what_depends_on_the_load_waits_for_it(serve, meadow, proxy):
    bridge = serve(**PROMPT, Systems={"default": {"Entities": {"Order": {"OnMissingReference": "omit"}}}})
    bridge.deliver("Author", [{"GUIDAuthor": n, "Name": "Known"} for n in range(20)])

    def posts(load):
        bridge.post("Author", [{"GUIDAuthor": n, "Name": ""} for n in range(20)])
        bridge.post("Order", [{"GUIDOrder": 1, "GUIDCustomer": 3400}])

    _, passing, *_ = during_a_load(bridge, proxy, posts)

    assert passing["passes"] and {problem["code"] for problem in bridge.problems(passing)} == {"mass_clear"}
    assert set(table(meadow, "Author", "Name").values()) == {("Known",)}
    assert table(meadow, "Order", "IDCustomer") == {"1": ("3400",)}


@pytest.mark.parametrize("asks_for_a_run", [False, True])
def test_without_auto_run_a_post_passes_only_if_it_asks_for_a_run(serve, meadow, proxy, asks_for_a_run):
    bridge = serve()
    runs = during_a_load(bridge, proxy, lambda _: bridge.post("Author", [{"GUIDAuthor": 1}], run=asks_for_a_run))
    assert written(bridge, [run for run in runs if run["passes"]]) == [("Author", "1")] * asks_for_a_run


@pytest.mark.parametrize("is_of_the_load", [True, False])
def test_a_small_post_takes_no_damaged_record_past_its_hold_and_passes_no_merge(serve, meadow, proxy, is_of_the_load):
    bridge = serve()
    bridge.deliver("Order", [{"GUIDOrder": n, "Status": "paid"} for n in range(200)])
    bridge.deliver("Coupon", [{"GUIDCoupon": "old", "Code": "SPRING"}])

    def large_posts():
        bridge.post("Order", [{"GUIDOrder": n, "Status": ""} for n in range(200)])
        others = [{"GUIDCoupon": n, "Code": n} for n in range(100)]
        bridge.post("Coupon", [{"GUIDCoupon": "old", "$mergedInto": "new"}, *others])

    def posts(_):
        if not is_of_the_load:
            large_posts()
        bridge.post("Order", [{"GUIDOrder": 7, "Total": 5}], run=True)
        bridge.post("Coupon", [{"GUIDCoupon": "new", "Percent": 5}], run=True)

    if is_of_the_load:
        large_posts()
    during_a_load(bridge, proxy, posts)

    assert set(table(meadow, "Order", "Status").values()) == {("paid",)}
    assert table(meadow, "Coupon", "Code", "Percent")["old"] == ("SPRING", 5)
