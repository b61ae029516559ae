import pytest

from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold
from tests.lab.shop import TREE, guid, live_rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]

FROM_CRM = {"crm": {}, "default": {"References": {"GUIDCustomer": {"Entity": "Customer", "System": "crm"}}}}
NEW_ONLY = {"retry_failed": False, "retry_waiting": False}


def test_children_follow_a_lost_parent_to_its_new_id_and_nothing_else_of_them_changes(serve, lab):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": key} for key in "ab"])
    bridge.post(
        "Order", [{"GUIDOrder": key, "GUIDCustomer": "a", "Status": "ours"} for key in ("key", "typed", "deleted")]
    )
    bridge.deliver("Order", {"GUIDOrder": "guid", "_GUIDCustomer": guid("Customer", "a")})
    bridge.deliver("Order", {"GUIDOrder": "deleted", "Deleted": True})
    lab.sql("DELETE FROM Customer WHERE GUIDCustomer LIKE '%%-a'")
    lab.sql("UPDATE `Order` SET Status = 'edited', IDCustomer = IF(GUIDOrder LIKE '%%typed', 77, IDCustomer)")
    bridge.post("Customer", {"GUIDCustomer": "a", "Name": "again"})

    assert counts(bridge.run(entities=["Customer"])) == {"created": 1, "updated": 2}

    def links():
        return {row["GUIDOrder"].rpartition("-")[2]: (row["IDCustomer"], row["Status"]) for row in lab.rows("Order")}

    assert {key: links()[key] for key in ("key", "guid", "typed")} == {
        "key": (3, "edited"),
        "guid": (3, "edited"),
        "typed": (77, "edited"),
    }
    bridge.deliver("Order", {"GUIDOrder": "deleted", "Status": "back"})
    assert links()["deleted"] == (3, "back")


def test_children_in_another_system_follow_in_a_run_of_their_own(serve, lab):
    bridge = serve(Systems=FROM_CRM)
    bridge.of("crm").deliver("Customer", {"GUIDCustomer": 1})
    order = {"GUIDOrder": 1, "GUIDCustomer": 1, "Status": "same"}
    bridge.deliver("Order", order)
    bridge.post("Book", {"GUIDBook": "not asked for"})
    lab.sql("DELETE FROM Customer")

    bridge.of("crm").repair()

    assert counts(bridge.wait(bridge.items("/v1/runs", system="default")[0])) == {"updated": 1}
    assert (lab.rows("Order")[0]["IDCustomer"], lab.rows("Book"), bridge.reconcile()) == (2, [], [])
    assert counts(bridge.deliver("Order", order)) == {"unchanged": 1, "created": 1}


def test_children_follow_an_id_that_a_reconcile_found_changed(serve, lab):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    lab.sql("UPDATE Customer SET IDCustomer = 500")
    bridge.reconcile()

    assert (counts(bridge.run()), lab.rows("Order")[0]["IDCustomer"]) == ({"updated": 1}, 500)


def test_an_automatic_run_looks_only_at_the_children_of_its_parents_and_counts_all(serve, meadow, proxy):
    bridge = serve()
    bridge.post("OrderLine", {"GUIDOrderLine": 1, "GUIDOrder": 7})
    bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": f"c{n}"} for n in range(1500)])
    bridge = serve(AutoRun={"PendingRecords": 1})
    proxy.calls.clear()

    bridge.post("Customer", {"GUIDCustomer": "c7"})

    [run, _] = eventually(lambda: (runs := bridge.items("/v1/runs"))[1:] and runs)
    assert counts(bridge.wait(run)) == {"created": 3, "waiting": 1499}
    assert not any("c8" in call.path for call in proxy.calls)
    assert [problem["code"] for problem in bridge.problems(run)] == ["still_waiting"]
    assert (bridge.overview("Order")["waiting"], bridge.overview("Order")["pending"]) == (1499, 0)


def test_a_cycle_that_a_new_record_closes_is_delivered_without_a_look_at_the_rest(serve, lab):
    bridge = serve(**TREE)
    bridge.deliver(
        "Category", [{"GUIDCategory": key, "GUIDParentCategory": parent} for key, parent in ("ab", "bc", "xy")]
    )
    bridge.post("Category", {"GUIDCategory": "c", "GUIDParentCategory": "a"})

    assert counts(bridge.run(**NEW_ONLY)) == {"created": 3, "waiting": 1}
    assert sorted(row["IDParentCategory"][-1] for row in live_rows(lab).values()) == list("abc")


@pytest.mark.parametrize("reference", [{"GUIDCustomer": 1}, {"_GUIDCustomer": "CRM-E-Customer-1"}])
def test_a_child_is_woken_however_many_runs_its_parents_system_has_had_since(serve, meadow, reference):
    bridge = serve(Systems=FROM_CRM)
    bridge.deliver("Order", {"GUIDOrder": 1, **reference})
    for n in range(1, 23):
        bridge.of("crm").deliver("Customer", {"GUIDCustomer": n})

    serve(Systems=FROM_CRM, AutoRun={"IntervalSeconds": 0.1})

    assert eventually(lambda: meadow.rows("Order"))[0]["IDCustomer"] == 1


def test_a_parent_that_arrives_just_after_its_child_was_looked_at_still_wakes_it(serve, meadow, proxy):
    bridge, hold = serve(Systems=FROM_CRM), Hold(after=True)
    proxy.once(lambda call: call.path.startswith("Customers/"), hold)
    run = bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1}, run=True)["run"]
    assert hold.reached.wait(30)
    bridge.of("crm").deliver("Customer", {"GUIDCustomer": 1})
    hold.released.set()
    assert counts(bridge.wait(run)) == {"waiting": 1}

    assert counts(bridge.run(**NEW_ONLY)) == {"created": 1}


def test_a_parent_that_someone_else_writes_is_found_now_and_then(serve, lab, clock):
    bridge = serve(AutoRun={"PendingRecords": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "_GUIDCustomer": "typed-by-hand"})
    lab.sql("INSERT INTO Customer (GUIDCustomer) VALUES ('typed-by-hand')")

    clock.advance(900)

    assert eventually(lambda: lab.rows("Order"))[0]["IDCustomer"] == 1
