import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.processes import free_port

pytestmark = pytest.mark.usefixtures("either_database")
CRM = {
    "AdapterSetGUIDMarshalPrefix": "CRM-SYNC",
    "Systems": {
        "default": {
            "Entities": {"Customer": {"EntityGUIDMarshalPrefix": "CUST"}, "Order": {"EntityGUIDMarshalPrefix": "ORD"}}
        }
    },
}


def books(number):
    return [{"GUIDBook": n, "Title": f"Book {n}", "PublicationYear": 2000} for n in range(number)]


def add_tier(source, marshaled):
    if source.get("Status") == "broken":
        raise KeyError("Level")
    marshaled["Tier"] = f"{source['Status']} member of long standing"


def test_an_order_links_to_a_customer_delivered_before_a_restart(serve, meadow):
    serve(**CRM).deliver("Customer", [{"GUIDCustomer": "CRM-41"}, {"GUIDCustomer": "CRM-42", "Name": "A"}])
    serve(**CRM).post("Order", {"GUIDOrder": "EXT-100", "GUIDCustomer": "CRM-42", "Total": 99.99})
    bridge = serve(**CRM)

    run = bridge.run()

    customer = next(row for row in meadow.rows("Customer") if row["GUIDCustomer"] == "CRM-SYNC-CUST-CRM-42")
    [order] = meadow.rows("Order")
    assert (run["state"], counts(run)) == ("succeeded", {"created": 1})
    assert (order["GUIDOrder"], order["IDCustomer"], str(order["Total"])) == (
        "CRM-SYNC-ORD-EXT-100",
        customer["IDCustomer"],
        "99.99",
    )
    mapped = {
        "CRM-42": {"key": "CRM-42", "guid": "CRM-SYNC-CUST-CRM-42", "id": customer["IDCustomer"], "deleted": False}
    }
    for query in ({"key": "CRM-42"}, {"guid": "CRM-SYNC-CUST-CRM-42"}, {"id": customer["IDCustomer"]}):
        assert bridge.guid_map("Customer", **query) == mapped
    assert len(bridge.items("/v1/runs")) == 2


def test_above_the_threshold_records_go_in_parallel_batches(serve, meadow, proxy):
    bridge = serve()

    run = bridge.deliver("Book", books(1001))

    assert (run["state"], counts(run)) == ("succeeded", {"created": 1001})
    assert {row["GUIDBook"]: row["IDBook"] for row in meadow.rows("Book")} == {
        item["guid"]: item["id"] for item in bridge.guid_map("Book").values()
    }
    assert len(meadow.rows("Book")) == bridge.overview("Book")["mapped"] == 1001
    assert {call.path for call in proxy.writes} == {"Book/Upserts"}
    assert sorted(len(call.records) for call in proxy.writes) == [1] + [100] * 10
    assert 1 < proxy.most_in_flight <= 8


@pytest.mark.parametrize(
    ("number", "most", "sizes"), [(20, 100, [20]), (50, 100, [10, 20, 20]), (240, 100, [30] * 8), (15, 5, [5] * 3)]
)
def test_a_few_records_are_spread_over_the_requests_in_flight(serve, meadow, proxy, number, most, sizes):
    serve(RecordThresholdForBulkUpsert=0, BulkUpsertBatchSize=most).deliver("Book", books(number))

    assert sorted(len(call.records) for call in proxy.writes) == sizes
    assert len(meadow.rows("Book")) == number


def test_up_to_the_threshold_records_go_singly(serve, proxy):
    serve(RecordThresholdForBulkUpsert=3).deliver("Book", books(3))
    assert [call.path for call in proxy.writes] == ["Book/Upsert"] * 3


def test_a_bad_value_fails_its_record_alone(serve, meadow):
    bridge, records = serve(), books(1500)
    records[700]["PublicationYear"] = "n/a"

    run = bridge.deliver("Book", records)

    assert (run["state"], counts(run)) == ("partial", {"created": 1499, "failed": 1})
    assert len(meadow.rows("Book")) == 1499
    [problem] = bridge.problems(run)
    assert (problem["key"], problem["field"], problem["severity"]) == ("700", "PublicationYear", "error")
    assert [(item["key"], item["state"]) for item in bridge.buffer("Book")] == [("700", "failed")]
    assert counts(bridge.run(retry_failed=False)) == {}
    assert counts(bridge.deliver("Book", {"GUIDBook": 700, "PublicationYear": "2008.0"})) == {"created": 1}
    assert meadow.rows("Book")[-1]["Title"] == "Book 700"


@pytest.mark.parametrize("together", [True, False])
def test_repeated_keys_merge(serve, meadow, together):
    bridge, records = (
        serve(),
        [{"GUIDCustomer": "m", "Name": "A", "Tier": "old"}, {"guidcustomer": "m", "Email": "e", " TIER ": "new"}],
    )
    for request in [records] if together else records:
        bridge.post("Customer", request)

    assert counts(bridge.run()) == {"created": 1}
    assert [(row["Name"], row["Email"], row["Tier"]) for row in meadow.rows("Customer")] == [("A", "e", "new")]


def test_unchanged_records_are_skipped_unless_forced(serve, proxy):
    bridge = serve()
    bridge.deliver("Book", books(3))
    reordered = [dict(reversed(book.items())) for book in books(3)]
    reordered[0]["Title"] = "Changed"
    proxy.calls.clear()

    assert counts(bridge.deliver("Book", reordered)) == {"updated": 1, "unchanged": 2}
    assert [call.records[0].keys() >= {"IDBook", "GUIDBook"} for call in proxy.writes] == [True]
    bridge.post("Book", reordered)
    assert counts(bridge.run(force=True)) == {"updated": 3}


def test_hashes_do_not_count_for_another_server(serve, meadow, proxy):
    serve().deliver("Book", books(2))
    assert counts(serve(Meadow={"ServerURL": meadow.url}).deliver("Book", books(2))) == {"updated": 2}


def test_upserts_and_deletes_can_be_switched_off(serve, meadow):
    serve().deliver("Book", books(2))
    changes = [{"GUIDBook": 0, "Deleted": True}, {"GUIDBook": 1, "Title": "New"}]

    assert counts(serve(PerformDeletes=False, PerformUpserts=False).deliver("Book", changes)) == {"skipped": 2}
    assert sorted((row["Title"], row["Deleted"]) for row in meadow.rows("Book")) == [("Book 0", 0), ("Book 1", 0)]
    assert counts(serve(PerformUpserts=False).deliver("Book", changes)) == {"deleted": 1, "skipped": 1}


def test_a_configured_hook_adds_values_that_are_fitted_too(serve, meadow):
    bridge = serve(MarshalHook=f"{__name__}:add_tier")

    run = bridge.deliver("Customer", [{"GUIDCustomer": 1, "Status": "VIP"}, {"GUIDCustomer": 2, "Status": "broken"}])

    assert [row["Tier"] for row in meadow.rows("Customer")] == ["VIP member of lo"]
    assert {(problem["key"], problem["code"]) for problem in bridge.problems(run)} == {
        ("1", "unknown_field"),
        ("1", "truncated"),
        ("2", "hook_error"),
    }


def test_an_unknown_entity_fails_its_own_records_only(serve, meadow):
    bridge = serve()
    bridge.post("Bok", {"GUIDBok": 1})

    run = bridge.deliver("Book", books(1))

    assert (run["state"], counts(run)) == ("partial", {"created": 1, "failed": 1})
    assert "has no entity Bok" in bridge.problems(run)[0]["detail"]
    assert [item["problem"]["code"] for item in bridge.buffer("Bok")] == ["unknown_entity"]


def test_a_wrong_url_is_named_and_the_records_stay(serve, meadow):
    nowhere = f"http://127.0.0.1:{free_port()}/1.0/"
    bridge = serve(Meadow={"ServerURL": nowhere})

    run = bridge.deliver("Book", books(2))

    assert (run["state"], counts(run)) == ("failed", {"remaining": 2})
    assert nowhere in run["error"]
    assert [item["state"] for item in bridge.buffer("Book")] == ["pending", "pending"]
    bridge = serve(Meadow={"ServerURL": meadow.url + "wrong/"})
    assert "wrong/" in bridge.problems(bridge.run())[0]["detail"]
    assert counts(serve().run()) == {"created": 2}


def test_a_run_takes_only_the_entities_asked_for(serve, meadow):
    bridge = serve()
    bridge.post("Book", books(1))
    bridge.post("Author", {"GUIDAuthor": 1})

    assert [step["entity"] for step in bridge.run(entities=["Author"])["entities"]] == ["Author"]
    assert (bridge.overview("Book")["pending"], meadow.rows("Book")) == (1, [])


def test_of_warnings_the_count_and_the_first_hundred_are_kept(serve, meadow):
    bridge = serve(RecordThresholdForBulkUpsert=0)

    run = bridge.deliver("Book", [book | {"Colour": "red"} for book in books(130)])

    assert (run["state"], len(bridge.problems(run))) == ("succeeded", 100)
    [group] = bridge.items(f"/v1/runs/{run['id']}/problem-groups")
    assert (group["code"], group["field"], group["count"], len(group["examples"])) == (
        "unknown_field",
        "Colour",
        130,
        3,
    )


def test_large_records_are_split_by_bytes(serve, meadow, proxy):
    bridge = serve(RecordThresholdForBulkUpsert=0)
    for start in range(0, 20, 10):
        bridge.post(
            "Customer", [{"GUIDCustomer": n, "Preferences": {"blob": "x" * 400_000}} for n in range(start, start + 10)]
        )

    assert len(bridge.get(f"{bridge.entity('Customer')}/records")["items"]) < len(bridge.buffer("Customer")) == 20
    assert counts(bridge.run()) == {"created": 20}
    assert max(len(call.body) for call in proxy.writes) < 1_000_000


def test_a_repeat_is_marshaled_again_when_an_option_the_schema_or_a_parent_has_changed(serve, lab, proxy):
    order = {"GUIDOrder": 1, "PlacedAt": "01/02/2024", "Status": "long status"}
    child = {"GUIDOrderLine": 1, "GUIDOrder": 1}
    serve(DateFormat="%d/%m/%Y").deliver("Order", order)
    bridge = serve(DateFormat="%m/%d/%Y")
    assert [counts(bridge.deliver("Order", order)) for _ in range(2)] == [{"updated": 1}, {"unchanged": 1}]
    bridge.deliver("OrderLine", child)
    lab.sql("UPDATE `Order` SET IDOrder = 9")
    assert counts(bridge.deliver("OrderLine", child)) == {"updated": 1}
    bridge.deliver("Order", order)

    async def narrower(call):
        schema = (await call.forward()).json()
        schema["properties"]["Status"]["size"] = "4"
        return httpx.Response(200, json=schema)

    proxy.once(lambda call: call.path == "Order/Schema", narrower)
    bridge.deliver("Order", order)
    assert [(row["PlacedAt"].month, row["Status"]) for row in lab.rows("Order")] == [(1, "long")]
    assert lab.rows("OrderLine")[0]["IDOrder"] == 9
