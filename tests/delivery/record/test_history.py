import csv
import io

import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold, lose_reply
from tests.lab.shop import guid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]

DAY = 24 * 60 * 60
CHANGES = "/v1/systems/default/changes"


def told(bridge, entity, key):
    return [(item["outcome"], item["sent"], item["before"]) for item in bridge.history(entity, key)]


def test_each_write_shows_what_was_sent_and_what_meadow_held(serve, lab):
    bridge = serve()
    first = bridge.deliver("Order", {"GUIDOrder": 100, "Total": 5, "Status": "a status that is too long"})
    lab.sql("UPDATE `Order` SET Total = 6.5")
    for record in ({"Total": 9}, {"Total": 9}, {"Deleted": True}, {"Status": "back"}):
        bridge.deliver("Order", {"GUIDOrder": 100, **record})

    assert told(bridge, "Order", 100) == [
        ("updated", {"Status": "back"}, {"Status": "a status that is", "Deleted": 1}),
        ("deleted", {"Deleted": True}, {"Deleted": 0}),
        ("updated", {"Total": "9"}, {"Total": "6.50"}),
        ("created", {"Status": "a status that is", "Total": "5"}, None),
    ]
    oldest = bridge.history("Order", 100)[-1]
    assert (oldest["run_id"], oldest["guid"], oldest["id"]) == (first["id"], guid("Order", 100), 1)
    assert [(warning["code"], warning["field"]) for warning in oldest["warnings"]] == [("truncated", "Status")]
    assert bridge.find("Order", 100)["kept"] == {"GUIDOrder": 100, "Total": 9, "Status": "back"}


def test_the_kept_record_has_references_as_given_and_the_newest_spelling_of_each(serve, meadow):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": key} for key in "ab"])
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "a", "status": "x", "Odd": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "_GUIDCustomer": guid("Customer", "b"), "Status": "y"})

    kept = {"GUIDOrder": 1, "_GUIDCustomer": guid("Customer", "b"), "Status": "y", "Odd": 1}
    assert bridge.find("Order", 1)["kept"] == kept


def test_a_retry_keeps_the_first_before(serve, lab, proxy):
    bridge = serve(RecordPushRetryThreshold=0)
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "first", "Tier": "low"})
    proxy.once(lambda call: call.is_write, lose_reply)
    assert bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "second"})["state"] == "failed"

    bridge.deliver("Customer", {"GUIDCustomer": 1, "Tier": "high"})

    assert told(bridge, "Customer", 1)[0][2] == {"Name": "first", "Tier": "low"}


def test_a_write_that_never_left_leaves_no_stale_before(serve, lab, proxy):
    bridge, hold = serve(Meadow={"Concurrency": 1}), Hold()
    bridge.deliver("Customer", [{"GUIDCustomer": n, "Name": "first"} for n in (1, 2)])
    proxy.once(lambda call: call.is_write, hold)
    run = bridge.post("Customer", [{"GUIDCustomer": n, "Name": "second"} for n in (1, 2)], run=True)["run"]
    assert hold.reached.wait(30)
    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    hold.released.set()
    bridge.wait(run)
    lab.sql("UPDATE Customer SET Name = 'typed' WHERE IDCustomer = 2")

    bridge.run()

    assert told(bridge, "Customer", 2)[0][2] == {"Name": "typed"}


def test_a_runs_records_are_listed_filtered_and_exported(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 0})
    run = bridge.deliver("Customer", [{"GUIDCustomer": n, "Name": f"=n{n}"} for n in range(5)])
    path = f"/v1/runs/{run['id']}/records"

    assert sorted(item["key"] for item in bridge.items(path, limit=2)) == list("01234")
    [updated] = bridge.items(path, outcome="updated")
    assert updated == bridge.history("Customer", 0)[0]
    [line] = csv.DictReader(io.StringIO(bridge.http.get(path, params={"format": "csv", "outcome": "updated"}).text))
    assert (line["key"], line["sent"], line["before"], line["at"]) == (
        "0",
        '{"Name":"=n0"}',
        '{"Name":""}',
        updated["at"],
    )
    assert len(bridge.http.get(path, params={"format": "ndjson"}).text.splitlines()) == 5


def test_changes_resume_from_their_cursor_and_hold_no_content(serve, meadow):
    bridge, seen = serve(Systems={"crm": {}}), []
    page = bridge.get(CHANGES)
    for entity in ("Book", "Author", "Book"):
        bridge.of("crm").deliver("Book", {"GUIDBook": len(seen)})
        bridge.deliver(entity, [{f"GUID{entity}": f"{len(seen)}-{n}"} for n in range(3)])
        while (page := bridge.get(CHANGES, cursor=page["next_cursor"], limit=2))["items"]:
            seen += page["items"]

    assert [item["entity"] for item in seen] == ["Book"] * 3 + ["Author"] * 3 + ["Book"] * 3
    assert set(seen[0]) == {"entity", "key", "guid", "id", "run_id", "at", "outcome", "matched_by", "request_id"}
    assert {item["key"]: item["id"] for item in seen[3:6]} == {
        key: entry["id"] for key, entry in bridge.guid_map("Author").items()
    }


def test_history_outlives_its_run_until_its_own_days_are_over(serve, meadow, clock):
    bridge = serve(RetentionDays=1, HistoryDays=3)
    early = bridge.get(CHANGES)["next_cursor"]
    run = bridge.deliver("Book", [{"GUIDBook": n, "Title": "old"} for n in range(2)])
    caught_up = bridge.get(CHANGES)["next_cursor"]
    clock.advance(2 * DAY)
    bridge.deliver("Book", {"GUIDBook": 1, "Title": "new"})
    bridge.prune()
    assert bridge.http.get(f"/v1/runs/{run['id']}").status_code == 404
    assert len(bridge.items(f"/v1/runs/{run['id']}/records")) == 2

    clock.advance(1.5 * DAY)
    bridge.prune()

    assert (told(bridge, "Book", 0), len(told(bridge, "Book", 1))) == ([], 1)
    assert bridge.find("Book", 0)["kept"]["Title"] == "old"
    assert bridge.http.get(CHANGES, params={"cursor": early}).json()["code"] == "cursor_expired"
    assert len(bridge.get(CHANGES, cursor=caught_up)["items"]) == len(bridge.get(CHANGES)["items"]) == 1


def test_no_days_of_history_keep_none_and_repair_still_works(serve, lab):
    bridge = serve(HistoryDays=0)
    run = bridge.deliver("Book", {"GUIDBook": 1, "Title": "kept"})
    lab.sql("DELETE FROM Book")

    assert (told(bridge, "Book", 1), counts(bridge.repair())) == ([], {"created": 1})
    reverted = bridge.revert(run)
    assert (reverted["state"], [problem["code"] for problem in bridge.problems(reverted)]) == ("partial", ["not_kept"])


def leave_traces(bridge, lab, key, secret):
    """Puts `secret` in a receipt, samples, a problem, the kept record, the history, a drift and the buffer."""
    bridge.post("Order", {"GUIDOrder": key, "Total": secret})
    bridge.run()
    bad_too = [
        {"GUIDOrder": key, "Total": "1", "Status": secret, "Deleted": False},
        {"GUIDOrder": key, "Deleted": secret},
    ]
    bridge.http.post(f"{bridge.entity('Order')}/records?partial=true", json=bad_too, headers={"Idempotency-Key": key})
    bridge.run(dry_run=True)
    bridge.run()
    bridge.deliver("Order", {"GUIDOrder": key, "Status": f"{secret}2"})
    lab.sql("UPDATE `Order` SET Status = 'edited' WHERE Status = %s", f"{secret}2")
    bridge.reconcile()
    bridge.post("Order", {"GUIDOrder": key, "Status": f"{secret}3"})


def test_erasing_a_key_leaves_its_content_in_no_table_and_other_keys_alone(serve, lab):
    bridge = serve()
    leave_traces(bridge, lab, "other", "public")
    leave_traces(bridge, lab, "mine", "private")
    mapped = bridge.guid_map("Order")

    erased = bridge.http.delete(f"{bridge.entity('Order')}/history", params={"key": "mine"})

    assert erased.json() == {"records": 1, "writes": 2, "buffered": 1, "events": 0, "events_to_check": []}
    assert ("private" in bridge.stored_text(), bridge.guid_map("Order")) == (False, mapped)
    assert told(bridge, "Order", "mine") == [("updated", None, None), ("created", None, None)]
    assert bridge.find("Order", "other")["kept"]["Status"] == "public3"
    assert bridge.http.delete(f"{bridge.entity('Order')}/history").status_code == 422


def test_an_erased_key_is_kept_again_when_it_is_next_posted(serve, meadow):
    bridge, record = serve(), {"GUIDBook": 1, "Title": "same"}
    bridge.deliver("Book", record)
    bridge.http.delete(f"{bridge.entity('Book')}/history", params={"key": 1})

    assert (counts(bridge.deliver("Book", record)), bridge.find("Book", 1)["kept"]) == ({"unchanged": 1}, record)


def test_a_key_in_flight_cannot_be_erased_but_another_can(serve, meadow, proxy):
    bridge, hold = serve(), Hold()
    bridge.deliver("Book", {"GUIDBook": 1})
    proxy.once(lambda call: call.is_write, hold)
    bridge.post("Book", {"GUIDBook": 2}, run=True)
    assert hold.reached.wait(30)

    statuses = [bridge.http.delete(f"{bridge.entity('Book')}/history?key={key}").status_code for key in (2, 1)]

    hold.released.set()
    assert statuses == [409, 200]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_without_keep_records_no_content_stays(serve, lab, from_the_start):
    bridge = serve(KeepRecords=not from_the_start)
    bridge.post("Customer", {"GUIDCustomer": 1, "Name": "private"})
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1, "Status": "private", "Total": "7654.321"})
    bridge.run(dry_run=True)
    bridge.run()
    bridge.deliver("Order", {"GUIDOrder": 1, "Status": "private 2"})
    if not from_the_start:
        bridge = serve(KeepRecords=False)
        bridge.prune()

    assert ("private" in bridge.stored_text(), "7654.321" in bridge.stored_text()) == (False, False)
    assert (told(bridge, "Order", 1), bridge.find("Order", 1)["kept"]) == (
        [("updated", None, None), ("created", None, None)],
        None,
    )
    lab.sql("DELETE FROM `Order`")
    assert [problem["code"] for problem in bridge.problems(bridge.repair())] == ["not_kept"]


def test_a_confined_key_sees_and_reverts_only_its_own_system(serve, meadow):
    keys = [
        {"key": "all", "role": "admin"},
        {"key": "crm", "role": "admin", "system": "crm"},
        {"key": "feed", "role": "ingest"},
    ]
    bridge = serve(Systems={"crm": {}}, APIKeys=keys)
    bridge.http.headers["Authorization"] = "Bearer all"
    run = bridge.deliver("Book", {"GUIDBook": 1})

    def status(key, method, path, **options):
        return bridge.http.request(method, path, headers={"Authorization": f"Bearer {key}"}, **options).status_code

    paths = (f"{bridge.entity('Book')}/history", CHANGES, f"/v1/runs/{run['id']}/records")
    assert [status("crm", "GET", path) for path in paths] == [403, 403, 404]
    revert = {"kind": "revert", "run": run["id"]}
    assert status("crm", "POST", "/v1/systems/crm/runs", json=revert) == 404
    assert status("feed", "POST", "/v1/systems/default/runs", json=revert) == 403


def test_search_tells_a_skipped_record_until_one_is_taken(serve, meadow):
    serve().deliver("Book", {"GUIDBook": "old"})
    bridge = serve(PerformUpserts=False)
    bridge.deliver("Book", [{"GUIDBook": key} for key in ("old", "new")])
    assert [bridge.find("Book", key)["state"] for key in ("old", "new")] == ["skipped", "skipped"]

    bridge = serve()
    bridge.deliver("Book", [{"GUIDBook": key} for key in ("old", "new")])

    assert [bridge.find("Book", key)["state"] for key in ("old", "new")] == ["delivered", "delivered"]
