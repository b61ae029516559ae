"""Today's code opens what commit 9b018a3 left behind, and finishes its work."""

import json
from urllib.parse import urlsplit

import pytest

from tests.clone.copies import Copy, retitle
from tests.lab.bridge import counts
from tests.lab.typed_rows import live
from tests.release.format_2 import EVENTS, SETTINGS
from tests.release.stored import configuration, restore


@pytest.fixture
def released(serve, lab, empty_database, tmp_path, monkeypatch):
    restore(2, empty_database, tmp_path, lab)
    monkeypatch.setenv("MEADOW_PORT", str(urlsplit(lab.url).port))
    return lambda **more: serve(**configuration(2, empty_database, tmp_path) | more)


def test_the_history_is_whole_and_a_run_from_before_the_upgrade_is_reverted(released, lab):
    bridge = released()
    bad, first = bridge.history("Order", "o")
    assert [bad["before"], bad["sent"]["Status"], first["outcome"]] == [first["sent"], "bad", "created"]

    assert counts(bridge.revert({"id": bad["run_id"]})) == {"updated": 2, "deleted": 1}

    assert live(lab, "Name") == [("ada",), ("bob",)]
    assert live(lab, "Status", "IDCustomer", entity="Order")[0] == ("good", 1)
    assert bridge.reconcile() == []


def test_a_matched_key_keeps_its_row_and_its_record(released, lab):
    bridge, record = released(), {"GUIDCustomer": "ada", "Email": "ada@example.com", "Name": "ada"}
    found = bridge.find("Customer", "ada")
    assert (found["guid"], found["matched_by"], found["kept"]) == ("typed-in", "Email", record)

    bridge.post("Customer", record)
    assert counts(bridge.run(entities=["Customer"])) == {"unchanged": 1}
    bridge.deliver("Customer", record | {"Email": "new@example.com"})
    assert live(lab, "GUIDCustomer", "Email")[0] == ("typed-in", "new@example.com")


def test_versions_still_decide_and_dates_that_were_stored_as_numbers_compare_as_dates(released, lab):
    erp = released().of("erp")

    stale = erp.post("Author", [{"GUIDAuthor": key, "v": 4, "Name": "old"} for key in ("live", "gone")])["stale"]
    stale += erp.post("Product", {"GUIDProduct": 1, "v": "31122023", "Name": "December"})["stale"]
    erp.post("Product", {"GUIDProduct": 1, "v": "01022024", "Name": "February"})
    erp.deliver("Author", {"GUIDAuthor": "gone", "v": 7})

    assert (stale, sorted(live(lab, "Name", entity="Author"))) == (3, [("gone",), ("live",)])
    assert live(lab, "Name", entity="Product") == [("February",)]


def test_a_list_of_children_keeps_its_version_and_its_members(released, lab):
    shop = released().of("shop")

    old, new = (shop.http.post(EVENTS, json={"id": 1, "v": v, "lines": ["a"]}).json() for v in (1, 3))

    assert (old["accepted"], old["removed"], new["removed"], shop.run()["state"]) == (0, 0, 2, "succeeded")
    assert live(lab, "GUIDOrderLine", entity="OrderLine") == [("SHOP-E-OrderLine-a",)]


def test_held_deletes_stay_held_until_consent(released, lab):
    bridge = released()
    assert counts(bridge.run(entities=["Category"])) == {"waiting": 2}
    assert counts(bridge.run(entities=["Category"], allow_deletes=True)) == {"deleted": 2}
    assert live(lab, "Name", entity="Category") == [("C2",)]


def test_an_open_snapshot_takes_its_next_part_and_closes(released, lab, empty_database):
    bridge = released()
    with Copy(empty_database, lab) as database:
        [snapshot] = (row["id"] for row in database.sql("SELECT id FROM snapshots"))
    bridge.post("Book", {"GUIDBook": 1, "Title": "Book 1"}, snapshot=snapshot)

    closed = bridge.http.post(f"{bridge.entity('Book')}/snapshots/{snapshot}/close?expect=2").json()

    assert (closed["removed"], counts(bridge.run(entities=["Book"]))) == (1, {"unchanged": 2, "deleted": 1})
    assert sorted(live(lab, "Title", entity="Book")) == [("Book 0",), ("Book 1",)]


def test_rejected_events_are_replayed_with_their_own_headers_and_show_no_credential(released):
    bridge = released(Systems=json.loads(json.dumps(SETTINGS["Systems"]).replace("Record.v~", "Record.old_v~")))
    events = bridge.items(EVENTS)
    assert ([event["event"]["id"] for event in events], "hush" in json.dumps(events)) == ([2, 3, 4], False)

    assert bridge.http.post(f"{EVENTS}/replay").json()["rejected"] == []

    statuses = {item["key"]: item["record"]["Status"] for item in bridge.of("shop").buffer("Order")}
    assert (statuses, "hush" in bridge.stored_text()) == ({"2": "first", "3": "first", "4": "second"}, False)


def test_the_interrupted_run_resumes_without_a_duplicate(released, lab):
    assert len(lab.rows("Coupon")) == 4
    bridge = released()

    [run] = bridge.items("/v1/runs", system="crm")

    assert counts(bridge.wait(run)) == {"created": 6}
    assert sorted(row["Code"] for row in lab.rows("Coupon")) == [f"C{n}" for n in range(6)]


def test_the_clone_goes_on_from_its_checkpoint(released, lab):
    bridge = released()
    retitle(lab, 2, "Changed")
    assert counts(bridge.run(kind="clone")) == {"updated": 1}
