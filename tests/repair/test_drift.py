import pytest

from tests.lab.bridge import counts
from tests.lab.shop import guid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]


def test_a_drift_is_reported_every_time_until_it_is_mended(serve, lab):
    bridge, keys = serve(), ["gone", "deleted", "revived", "edited"]
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": key} for key in keys])
    bridge.deliver("Customer", {"GUIDCustomer": "revived", "Deleted": True})
    lab.sql("DELETE FROM Customer WHERE Name = 'gone'")
    lab.sql(
        "UPDATE Customer SET Deleted = (Name = 'deleted'), Email = 'not ours', Name = replace(Name, 'edited', 'typed')"
    )
    drifts = [
        ("deleted", "row_deleted", ""),
        ("edited", "row_edited", "Name"),
        ("gone", "row_gone", ""),
        ("revived", "row_restored", ""),
    ]

    assert [bridge.reconcile(), bridge.reconcile()] == [drifts, drifts]

    [edit] = bridge.items(f"/v1/runs/{bridge.run(kind='reconcile')['id']}/problems", code="row_edited")
    assert 'Name is "typed", and our record has "edited"' in edit["detail"]
    missing = bridge.find("Customer", "gone")
    assert (missing["state"], missing["problem"]["code"], missing["kept"]["Name"]) == ("missing", "row_gone", "gone")
    lab.sql("UPDATE Customer SET Name = 'edited' WHERE Name = 'typed'")
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Deleted": True} for key in ("gone", "deleted", "revived")])
    assert bridge.reconcile() == []


def test_every_edited_row_is_named(serve, lab):
    bridge = serve(RecordThresholdForBulkUpsert=0)
    bridge.deliver("Book", [{"GUIDBook": n, "Title": "ours"} for n in range(300)])
    lab.sql("UPDATE Book SET Title = 'theirs'")
    assert len(bridge.reconcile()) == 300


def test_a_missing_row_that_a_run_meets_first_is_reported(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": key, "Tier": "Gold"} for key in ("parent", "posted")])
    lab.sql("DELETE FROM Customer")
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": "parent"})

    run = bridge.deliver("Customer", {"GUIDCustomer": "posted", "Name": "again"})

    assert {(problem["key"], problem["code"]) for problem in bridge.problems(run)} == {
        ("posted", "row_gone"),
        ("1", "missing_reference"),
    }
    assert bridge.reconcile() == [("parent", "row_gone", "")]


@pytest.mark.parametrize("bare", [False, True])
def test_what_a_column_does_to_a_value_is_no_drift(serve, start_lab, bare):
    lab = start_lab(bare_schema=True) if bare else start_lab()
    bridge = serve(Meadow={"ServerURL": lab.url}, DateFields=["PlacedAt"])
    totals = ["1.005", "-0.004", 1e3, "1234567890123456.78", None]
    dates = ["2024-03-01T10:20:30.987+02:00", "2024-03-01", "2024-12-31 23:59:59.999", None, ""]
    bridge.post(
        "Order", [{"GUIDOrder": n, "Total": totals[n], "PlacedAt": dates[n], "Status": "x  "} for n in range(5)]
    )
    documents = ['{"b": 1.10, "a": [12345678901234567890123]}', '"text"', "[]", "7", "null", '"{\\"a\\": true}"']
    values = '"Active": "yes", "Notes": "é😀\\n ", "Name": 12.50'
    bridge.post(
        "Customer",
        "["
        + ",".join(
            f'{{"GUIDCustomer": {n}, "Preferences": {document}, {values}}}' for n, document in enumerate(documents)
        )
        + "]",
    )
    assert counts(bridge.run()) == {"created": 11}
    assert bridge.reconcile() == []

    lab.sql(
        "UPDATE `Order` SET Total = Total + 0.01, PlacedAt = PlacedAt - INTERVAL 1 SECOND WHERE GUIDOrder LIKE '%%-0'"
    )
    lab.sql("UPDATE `Order` SET Total = Total + 0.01, Status = 'X' WHERE GUIDOrder LIKE '%%-3'")
    lab.sql("""UPDATE Customer SET Preferences = '{"a": 1}', Active = 0 WHERE GUIDCustomer LIKE '%%-5'""")

    edits = [("0", "PlacedAt"), ("0", "Total"), ("3", "Status"), ("3", "Total"), ("5", "Active"), ("5", "Preferences")]
    assert [(key, field) for key, _, field in bridge.reconcile()] == edits


def test_a_link_to_a_dead_id_is_a_drift_and_one_to_a_parent_that_we_deleted_is_none(serve, lab):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": key, "Name": key} for key in ("lost", "moved", "deleted")])
    bridge.deliver("Order", [{"GUIDOrder": key, "GUIDCustomer": key} for key in ("lost", "moved", "deleted")])
    bridge.deliver("Customer", {"GUIDCustomer": "deleted", "Deleted": True})
    lab.sql("DELETE FROM Customer WHERE Name = 'lost'")
    lab.sql("UPDATE Customer SET IDCustomer = 500 WHERE Name = 'moved'")

    broken = [("lost", "link_broken", "IDCustomer"), ("moved", "link_broken", "IDCustomer")]
    assert [bridge.reconcile(entities=["Order"]), bridge.reconcile(entities=["Order"])] == [broken, broken]


def test_two_keys_of_one_row_never_undo_each_other(serve, lab):
    bridge = serve(Systems={"billing": {}})
    billing, address = bridge.of("billing"), {"_GUIDCustomer": guid("Customer", 1)}
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "ours", "Tier": "ours"})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Deleted": True})
    billing.deliver("Customer", {**address, "Tier": "theirs"})

    assert [counts(system.repair()) for system in (bridge, billing)] == [{"unchanged": 1}] * 2
    assert [(row["Name"], row["Tier"], row["Deleted"]) for row in lab.rows("Customer")] == [("ours", "theirs", 0)]
