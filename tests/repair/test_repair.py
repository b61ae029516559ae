import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold
from tests.lab.shop import TREE, dump, guid, live_rows, monday, tuesday

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]


def restored_to_monday(bridge, lab):
    """Returns what Meadow held just before."""
    monday(bridge)
    restore = dump(lab)
    tuesday(bridge)
    assert bridge.run()["state"] == "succeeded"
    whole = live_rows(lab)
    restore()
    return whole


def test_one_repair_makes_a_restored_meadow_whole_as_its_dry_run_foretold(serve, lab, proxy):
    bridge = serve(**TREE)
    whole = restored_to_monday(bridge, lab)
    writes, stored = len(proxy.writes), bridge.guid_map("Customer")
    dry = bridge.repair(dry_run=True)
    assert (len(proxy.writes), bridge.guid_map("Customer")) == (writes, stored)

    run = bridge.repair()

    assert (run["state"], live_rows(lab)) == ("succeeded", whole)
    assert counts(run) == counts(dry) == {"created": 9, "updated": 5, "deleted": 2, "unchanged": 5}
    assert (bridge.reconcile(), counts(bridge.repair())) == ([], {"unchanged": 21})
    assert bridge.history("Customer", "bob")[0]["run_id"] == run["id"]


def test_an_empty_meadow_is_filled_again_and_a_repeat_is_then_unchanged(serve, lab):
    bridge = serve(**TREE)
    monday(bridge)
    whole = live_rows(lab)
    lab.reset()
    lab.sql("INSERT INTO Customer (GUIDCustomer, Name) VALUES ('someone else', 'has the old ID')")
    bridge.reconcile()

    bridge.repair()

    assert {name: row for name, row in live_rows(lab).items() if name != "someone else"} == whole
    again = {"GUIDOrder": 1, "GUIDCustomer": "ann", "Total": "1.005", "Status": "new "}
    assert counts(bridge.deliver("Order", again)) == {"unchanged": 1}


@pytest.mark.parametrize("nth", [1, 4, 9, 15, 18])
def test_a_killed_repair_resumes_and_counts_each_key_once(launch, lab, proxy, nth):
    service, hold = launch(**TREE, Meadow={"Concurrency": 1}), Hold(after=True)
    whole = restored_to_monday(service.api, lab)
    proxy.calls.clear()
    proxy.once(lambda call: len(proxy.writes) == nth, hold)
    run = service.api.start(kind="reconcile", repair=True)
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()

    service.start_after_lease()

    assert counts(service.api.wait(run)) == {"created": 9, "updated": 5, "deleted": 2, "unchanged": 5}
    assert live_rows(lab) == whole


def test_a_newer_buffered_value_wins_and_a_failed_one_does_not_block(serve, lab, proxy):
    bridge = serve()
    bridge.deliver(
        "Customer", [{"GUIDCustomer": key, "Name": "old", "Tier": "Gold"} for key in ("newer", "bad", "going")]
    )
    bridge.deliver("Customer", {"GUIDCustomer": "bad", "Active": "?"})
    bridge.post("Customer", [{"GUIDCustomer": "newer", "Name": "new"}, {"GUIDCustomer": "going", "Deleted": True}])
    lab.sql("DELETE FROM Customer")

    assert counts(bridge.repair()) == {"created": 2, "unchanged": 1}

    assert {name: (row["Name"], row["Tier"]) for name, row in live_rows(lab).items()} == {
        guid("Customer", "newer"): ("new", "Gold"),
        guid("Customer", "bad"): ("old", "Gold"),
    }
    assert [item["key"] for item in bridge.buffer("Customer")] == ["bad"]


def test_a_child_is_not_made_again_without_its_parent(serve, lab):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    lab.reset()

    run = bridge.repair(entities=["Order"])

    assert (run["state"], [problem["code"] for problem in bridge.problems(run)], live_rows(lab)) == (
        "partial",
        ["link_broken"],
        {},
    )


def test_a_repair_sends_what_a_hook_made_without_calling_it(serve, lab):
    serve(MarshalHook="tests.repair.test_repair:add_tier").deliver("Customer", {"GUIDCustomer": 1})
    lab.reset()
    serve().repair()
    assert lab.rows("Customer")[0]["Tier"] == "from the hook"


def add_tier(source, marshaled):
    marshaled["Tier"] = "from the hook"


def test_a_repair_keeps_to_the_delete_guard(serve, lab):
    bridge = serve(MaxDeleteFraction=0.1)
    bridge.deliver("Book", [{"GUIDBook": n} for n in range(4)])
    bridge.post("Book", [{"GUIDBook": n, "Deleted": True} for n in range(3)])
    bridge.run(allow_deletes=True)
    lab.sql("UPDATE Book SET Deleted = 0")

    assert counts(bridge.repair()) == {"unchanged": 1, "waiting": 3}
    assert counts(bridge.repair(allow_deletes=True)) == {"unchanged": 1, "deleted": 3}


def test_a_reverted_repair_can_be_repeated(serve, lab):
    bridge = serve(**TREE)
    whole = restored_to_monday(bridge, lab)
    restored = live_rows(lab)

    reverted = bridge.revert(bridge.repair())

    assert (bridge.problems(reverted), live_rows(lab)) == ([], restored)
    assert (bridge.repair()["state"], live_rows(lab)) == ("succeeded", whole)
