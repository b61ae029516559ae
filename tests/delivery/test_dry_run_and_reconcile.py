import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold

pytestmark = pytest.mark.usefixtures("either_database")
TREE = {"References": {"GUIDParentCategory": {"Entity": "Category", "Column": "IDParentCategory"}}}


def post_a_bit_of_everything(bridge):
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": "A"} for key in ("same", "edited", "deleted")])
    bridge.post(
        "Order", [{"GUIDOrder": key, "GUIDCustomer": key} for key in ("same", "new", "NEW", "deleted", "bad", "absent")]
    )
    bridge.post("Order", {"GUIDOrder": "by guid", "_GUIDCustomer": "INTG-DEF-E-Customer-new"})
    names = {"same": "A", "edited": "B" * 70, "new": "C", "NEW": "D", "bad": {}}
    bridge.post(
        "Customer",
        [
            *({"GUIDCustomer": key, "Name": name} for key, name in names.items()),
            {"GUIDCustomer": "deleted", "Deleted": True},
        ],
    )
    bridge.post("Category", [{"GUIDCategory": key, "GUIDParentCategory": parent} for key, parent in ("xy", "yx", "zx")])


def stored(bridge):
    return [
        (bridge.buffer(entity), bridge.guid_map(entity), bridge.overview(entity))
        for entity in ("Customer", "Order", "Category")
    ]


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(serve, proxy):
    bridge = serve(**TREE)
    post_a_bit_of_everything(bridge)
    before, writes = stored(bridge), len(proxy.writes)

    dry = bridge.run(dry_run=True)

    assert (stored(bridge), len(proxy.writes)) == (before, writes)
    real = bridge.run()
    assert (
        counts(dry)
        == counts(real)
        == {"created": 9, "updated": 1, "unchanged": 1, "deleted": 1, "waiting": 3, "failed": 1}
    )
    assert sorted(bridge.problems(dry), key=str) == sorted(bridge.problems(real), key=str)
    samples = next(step["samples"] for step in dry["entities"] if step["entity"] == "Order")
    assert {"GUIDOrder": "INTG-DEF-E-Order-new", "IDCustomer": "(new)"} in samples


def test_a_dry_post_is_rehearsed_against_the_map_and_stores_nothing(serve, proxy):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})

    answer = bridge.post(
        "Customer",
        [{"GUIDCustomer": 1, "Name": "A"}, {"GUIDCustomer": 2}, {"GUIDCustomer": 3, "Active": "?"}],
        dry_run=True,
    )

    assert counts(answer["run"]) == {"unchanged": 1, "created": 1, "failed": 1}
    assert [group["field"] for group in answer["problems"]] == ["Active"]
    assert (bridge.buffer("Customer"), len(proxy.writes), len(bridge.items("/v1/runs"))) == ([], 1, 1)


def test_reconcile_reports_and_corrects_so_that_the_next_post_is_delivered(serve, lab, proxy):
    bridge, keys = serve(), ["fine", "gone", "deleted", "moved", "twice", "revived"]
    records = [{"GUIDCustomer": key, "Name": key} for key in keys]
    bridge.deliver("Customer", records)
    bridge.deliver("Customer", {"GUIDCustomer": "revived", "Deleted": True})
    lab.sql("DELETE FROM Customer WHERE Name = 'gone'")
    lab.sql("UPDATE Customer SET Deleted = (Name = 'deleted')")
    lab.sql("UPDATE Customer SET IDCustomer = 500 WHERE Name = 'moved'")
    lab.sql("INSERT INTO Customer (GUIDCustomer) VALUES ('INTG-DEF-E-Customer-twice')")
    writes, before = len(proxy.writes), bridge.guid_map("Customer")
    assert counts(bridge.run(kind="reconcile", dry_run=True)) == {"unchanged": 1, "failed": 5}
    assert bridge.guid_map("Customer") == before

    run = bridge.run(kind="reconcile")

    assert (run["state"], len(proxy.writes)) == ("partial", writes)
    assert {problem["key"]: problem["code"] for problem in bridge.problems(run)} == {
        "gone": "row_gone",
        "deleted": "row_deleted",
        "moved": "id_changed",
        "twice": "duplicate_guid",
        "revived": "row_restored",
    }
    assert (bridge.guid_map("Customer")["moved"]["id"], bridge.overview("Customer")["mapped"]) == (500, 4)
    assert counts(bridge.deliver("Customer", records)) == {"unchanged": 1, "created": 1, "updated": 4}
    lab.sql("DELETE FROM Customer WHERE Name = ''")
    assert counts(bridge.run(kind="reconcile")) == {"unchanged": 6}


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_killed_reconcile_goes_on_where_it_was(launch, proxy, dry_run):
    process, hold = launch(), Hold()
    process.api.deliver("Author", {"GUIDAuthor": 1})
    process.api.deliver("Customer", {"GUIDCustomer": 1})
    proxy.once(lambda call: call.path.startswith("Customers/"), hold)
    run = process.api.start(kind="reconcile", dry_run=dry_run)
    assert hold.reached.wait(30)
    process.kill()
    hold.released.set()
    proxy.calls.clear()

    process.start_after_lease()

    assert counts(process.api.wait(run)) == {"unchanged": 2}
    assert [call.path for call in proxy.calls if call.path.startswith("Authors/")] == []


def test_reconcile_with_meadows_database_down_changes_nothing(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    lab.stop_database()

    assert bridge.run(kind="reconcile")["state"] == "failed"
    assert list(bridge.guid_map("Customer")) == ["1"]


def test_after_a_restore_reconcile_lets_the_lost_edits_through(serve, lab):
    bridge, records = serve(), [{"GUIDCustomer": key, "Name": key} for key in ("rolled back", "kept")]
    bridge.deliver("Customer", records)
    lab.sql("UPDATE Customer SET Name = 'older', UpdateDate = UpdateDate - INTERVAL 1 DAY WHERE Name = 'rolled back'")

    assert [(problem["key"], problem["code"]) for problem in bridge.problems(bridge.run(kind="reconcile"))] == [
        ("rolled back", "row_edited")
    ]
    assert counts(bridge.deliver("Customer", records)) == {"updated": 1, "unchanged": 1}
    bridge.run(kind="reconcile", force=True)
    assert counts(bridge.deliver("Customer", records)) == {"updated": 2}
