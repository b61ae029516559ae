import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold

pytestmark = pytest.mark.usefixtures("either_database")


def deletes(*keys):
    return [{"GUIDCustomer": key, "Deleted": True} for key in keys]


def test_a_delete_is_sent_and_a_later_record_restores_the_same_id(serve, meadow):
    bridge, record = serve(), {"GUIDCustomer": 1, "Name": "A"}
    bridge.deliver("Customer", record)
    row_id = meadow.rows("Customer")[0]["IDCustomer"]

    assert counts(bridge.deliver("Customer", deletes(1, "unknown"))) == {"deleted": 1, "unchanged": 1}
    assert [row["Deleted"] for row in meadow.rows("Customer")] == [1]
    assert (bridge.guid_map("Customer")["1"]["deleted"], bridge.overview("Customer")["mapped"]) == (True, 0)
    assert counts(bridge.deliver("Customer", deletes(1))) == {"unchanged": 1}
    assert counts(bridge.deliver("Customer", record)) == {"updated": 1}
    assert [(row["IDCustomer"], row["Deleted"]) for row in meadow.rows("Customer")] == [(row_id, 0)]


def test_a_row_that_someone_else_deleted_is_restored_by_a_change(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})
    row_id = meadow.rows("Customer")[0]["IDCustomer"]
    httpx.delete(f"{meadow.url}Customer/{row_id}")

    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "B"})

    assert [(row["IDCustomer"], row["Name"], row["Deleted"]) for row in meadow.rows("Customer")] == [(row_id, "B", 0)]


def test_a_delete_and_a_record_replace_each_other_in_the_buffer(serve):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": key, "Name": "old"} for key in (1, 2, 3)])
    bridge.post("Customer", [*deletes(1, 2, 3), {"GUIDCustomer": 2, "Email": "e"}])
    bridge.post("Customer", {"GUIDCustomer": 3, "Email": "e"})

    assert [item["record"] for item in bridge.buffer("Customer")] == [
        *deletes(1),
        *({"GUIDCustomer": key, "Email": "e"} for key in (2, 3)),
    ]


def test_without_a_deleted_column_the_row_goes_and_comes_back_new(serve, meadow):
    bridge = serve()
    bridge.deliver("BookAuthorJoin", {"GUIDBookAuthorJoin": 1})

    assert counts(bridge.deliver("BookAuthorJoin", {"GUIDBookAuthorJoin": 1, "Deleted": "true"})) == {"deleted": 1}
    assert meadow.rows("BookAuthorJoin") == []
    assert counts(bridge.deliver("BookAuthorJoin", {"GUIDBookAuthorJoin": 1})) == {"created": 1}
    assert bridge.guid_map("BookAuthorJoin")["1"]["id"] == meadow.rows("BookAuthorJoin")[0]["IDBookAuthorJoin"]


def test_too_many_deletes_are_held_until_a_run_has_consent(serve, meadow):
    bridge = serve(MaxDeleteFraction=0.2)
    bridge.deliver("Customer", [{"GUIDCustomer": key} for key in range(10)])
    assert counts(bridge.deliver("Customer", deletes(0, 1, "unknown"))) == {"deleted": 2, "unchanged": 1}

    run = bridge.deliver("Customer", [*deletes(2, 3), {"GUIDCustomer": 4, "Name": "edited"}])

    assert (run["state"], counts(run)) == ("partial", {"waiting": 2, "updated": 1})
    assert "--allow deletes_held" in bridge.problems(run)[0]["detail"]
    assert counts(bridge.run()) == {"waiting": 2}
    assert sum(row["Deleted"] for row in meadow.rows("Customer")) == 2
    assert counts(bridge.run(allow_deletes=True)) == {"deleted": 2}


def test_held_deletes_stay_held_when_the_entity_grows_or_they_are_posted_again(serve, meadow):
    bridge = serve(MaxDeleteFraction=0.5)
    bridge.deliver("Customer", [{"GUIDCustomer": key} for key in range(4)])
    bridge.deliver("Customer", [*deletes(*range(4)), *({"GUIDCustomer": key} for key in range(4, 12))])

    assert counts(bridge.deliver("Customer", deletes(*range(4)))) == {"waiting": 4}
    bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"state": "waiting"})
    assert counts(bridge.deliver("Customer", deletes(0))) == {"deleted": 1}


def test_the_guard_covers_deletes_that_arrive_during_the_run_and_unmapped_rows(serve, meadow, proxy):
    bridge, hold, records = serve(MaxDeleteFraction=0.25), Hold(), [{"GUIDCustomer": key} for key in range(4)]
    bridge.deliver("Customer", records)
    proxy.once(lambda call: True, hold)
    run = bridge.post("Customer", records, run=True)["run"]
    assert hold.reached.wait(30)
    bridge.post("Customer", deletes(*range(4)))
    hold.released.set()

    assert counts(bridge.wait(run)) == {"deleted": 1, "waiting": 3}
    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map")
    assert counts(bridge.run()) == {"waiting": 3}


def test_a_delete_that_will_be_skipped_does_not_displace_a_record(serve, meadow):
    bridge = serve(PerformDeletes=False)
    bridge.post("Customer", [{"GUIDCustomer": 1, "Name": "A"}, *deletes(1), {"GUIDCustomer": 2, "Name": "A"}])
    assert counts(bridge.deliver("Customer", deletes(2, 3))) == {"created": 2, "skipped": 1}
    assert [row["Name"] for row in meadow.rows("Customer")] == ["A", "A"]


def test_a_refused_record_leaves_a_deleted_row_deleted(serve, meadow):
    bridge = serve()
    bridge.deliver("Coupon", [{"GUIDCoupon": code, "Code": code} for code in "ab"])
    bridge.deliver("Coupon", {"GUIDCoupon": "b", "Deleted": True})

    assert counts(bridge.deliver("Coupon", {"GUIDCoupon": "b", "Code": "a"})) == {"failed": 1}
    assert {row["Code"]: row["Deleted"] for row in meadow.rows("Coupon")} == {"a": 0, "b": 1}
    assert bridge.guid_map("Coupon")["b"]["deleted"] is True
