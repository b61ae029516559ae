"""Today's code opens what commit b20a44c left behind, and finishes its work."""

import time
from urllib.parse import urlsplit

import pytest

from tests.clone.copies import Copy, retitle
from tests.lab.bridge import counts
from tests.release.stored import LONG_KEY, RECEIPT, ROUNDED_KEY, configuration, restore


@pytest.fixture
def released(serve, lab, empty_database, tmp_path, monkeypatch):
    restore(1, empty_database, tmp_path, lab)
    with Copy(empty_database, lab) as database:
        database.sql(f"UPDATE receipts SET created_at = {time.time()}")  # A receipt lasts a day.
    monkeypatch.setenv("MEADOW_PORT", str(urlsplit(lab.url).port))
    return lambda **more: serve(**configuration(1, empty_database, tmp_path), **more)


def states(bridge, entity):
    return {item["key"]: (item["state"], (item["problem"] or {}).get("code")) for item in bridge.buffer(entity)}


def test_the_interrupted_run_resumes_without_a_duplicate(released, lab):
    assert len(lab.rows("Coupon")) == 4
    bridge = released()

    [run] = bridge.items("/v1/runs", system="crm")

    assert counts(bridge.wait(run)) == {"created": 6}
    assert sorted(row["Code"] for row in lab.rows("Coupon")) == [f"C{n}" for n in range(6)]
    assert {item["id"] for item in bridge.of("crm").guid_map("Coupon").values()} == set(range(1, 7))


def test_buffered_records_keep_their_states_and_then_arrive(released, lab):
    bridge = released()
    assert states(bridge, "Order") == {
        "waiting": ("waiting", "missing_reference"),
        "failed": ("failed", "invalid_value"),
    }
    assert states(bridge, "OrderLine") == {'{"line":2,"order.id":7}': ("pending", None)}
    assert [item["key"] for item in bridge.buffer("Order", code="invalid_value", field="Total")] == ["failed"]
    bridge.post("Customer", {"GUIDCustomer": "late", "Name": "late"})
    bridge.post("Order", {"GUIDOrder": "failed", "Total": 5})

    assert counts(bridge.run()) == {"created": 5, "waiting": 3}

    customers = {row["IDCustomer"]: row["Name"] for row in lab.rows("Customer")}
    assert {(row["Status"], row["Total"], customers.get(row["IDCustomer"])) for row in lab.rows("Order")} == {
        ("", 0, "late"),
        ("kept", 5, None),
    }
    [product] = lab.rows("Product")
    assert [(row["Quantity"], row["IDProduct"]) for row in lab.rows("OrderLine")] == [
        (quantity, product["IDProduct"]) for quantity in (1, 2)
    ]


def test_held_deletes_stay_held_until_consent(released, lab):
    bridge = released()
    bridge.http.delete(f"{bridge.entity('Order')}/records?state=failed")
    bridge.post("Customer", [{"GUIDCustomer": n} for n in range(20)])
    for _ in range(2):
        assert counts(bridge.run(entities=["Customer"]))["waiting"] == 3

    assert counts(bridge.run(entities=["Customer"], allow_deletes=True)) == {"deleted": 3}
    assert sorted(row["Name"] for row in lab.rows("Customer") if row["Deleted"]) == ["b", "c", "d"]


def test_plain_hashed_and_composite_keys_keep_their_rows_and_count_as_unchanged(released, lab):
    bridge = released()
    bridge.run()
    before = [lab.rows(entity) for entity in ("Customer", "Product", "OrderLine")]
    bridge.post("Customer", [{"GUIDCustomer": key, "Name": key} for key in "aA"])
    bridge.post("Product", {"GUIDProduct": LONG_KEY, "Name": "Kettle"})
    bridge.post("OrderLine", {"order": {"id": 7}, "line": 1, "Quantity": 1, "GUIDProduct": LONG_KEY})

    assert counts(bridge.run(entities=["Customer", "Product", "OrderLine"])) == {"unchanged": 4, "waiting": 3}
    assert counts(bridge.run(kind="reconcile", entities=["Customer", "Product", "OrderLine"])) == {"unchanged": 8}
    assert [lab.rows(entity) for entity in ("Customer", "Product", "OrderLine")] == before


def test_a_key_gains_its_record_when_it_is_next_posted_and_says_so_until_then(released, lab):
    bridge = released()
    record = {"GUIDBook": 0, "Title": "Book 0"}
    assert bridge.find("Book", 0)["kept"] is None
    bridge.post("Book", record)

    assert (counts(bridge.run(entities=["Book"])), bridge.history("Book", 0)) == ({"unchanged": 1}, [])

    assert bridge.find("Book", 0)["kept"] == record
    lab.sql("DELETE FROM Book")
    run = bridge.repair(entities=["Book"])
    assert {(problem["key"], problem["code"]) for problem in bridge.problems(run)} == {
        ("0", "row_gone"),
        ("1", "not_kept"),
        ("2", "not_kept"),
    }
    assert [row["Title"] for row in lab.rows("Book")] == ["Book 0"]


def test_a_waiting_record_is_woken_by_its_parent(released):
    bridge = released()
    bridge.post("Customer", {"GUIDCustomer": "late"})
    bridge.run(retry_failed=False, retry_waiting=False)
    assert list(states(bridge, "Order")) == ["failed"]


def test_a_row_under_a_rounded_key_goes_to_the_first_exact_key(released, lab):
    bridge = released()
    assert list(bridge.guid_map("Category")) == [ROUNDED_KEY]

    for number in (820982911946154508, 820982911946154509, 820982911946154508):
        bridge.post("Category", {"id": number, "name": str(number)}, mapping="shop")
        assert bridge.run(entities=["Category"])["state"] == "succeeded"

    assert [(row["GUIDCategory"][-18:], row["Name"]) for row in lab.rows("Category")] == [
        (ROUNDED_KEY, "820982911946154508"),
        ("820982911946154509", "820982911946154509"),
    ]
    assert list(bridge.guid_map("Category")) == ["820982911946154508", "820982911946154509"]
    assert bridge.overview("Category")["mapped"] == 2


def test_a_receipt_still_answers_a_retry(released, lab):
    bridge = released()

    retry = bridge.http.post(f"{bridge.entity('Author')}/records", **RECEIPT)

    assert (retry.status_code, retry.json()) == (202, {"accepted": 1, "rejected": []})
    bridge.run(entities=["Author"])
    assert [row["Name"] for row in lab.rows("Author")] == ["second"]


def test_ended_runs_keep_their_counts_and_problems(released):
    bridge = released(worker=False)

    [partial] = bridge.items("/v1/runs", state="partial")

    assert counts(partial) == {"waiting": 4, "failed": 1}
    assert sorted(problem["key"] for problem in bridge.problems(partial)) == ["b", "c", "d", "failed", "waiting"]
    assert [counts(run) for run in bridge.items("/v1/runs", kind="clone")] == [{"created": 3}]


def test_the_clone_goes_on_from_its_checkpoint(released, lab, tmp_path):
    bridge = released()
    retitle(lab, 2, "Changed")

    assert counts(bridge.run(kind="clone")) == {"updated": 1}
    with Copy(f"sqlite:///{tmp_path}/clone.db", lab) as copy:
        copy.assert_equal("Book")


def test_a_write_by_guid_leaves_a_rounded_row_for_its_exact_key(released, lab):
    bridge = released()
    bridge.post("Category", {"_GUIDCategory": lab.rows("Category")[0]["GUIDCategory"], "Name": "by GUID"})
    bridge.run(entities=["Category"])
    bridge.post("Category", {"id": 820982911946154508, "name": "exact"}, mapping="shop")
    bridge.run(entities=["Category"])
    assert [row["Name"] for row in lab.rows("Category")] == ["exact"]
