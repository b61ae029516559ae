"""Records that give a Meadow GUID in place of a key, and keys that were once rounded."""

import base64
import json
from datetime import UTC, datetime
from hashlib import sha256

import httpx
import pytest
from standardwebhooks.webhooks import Webhook

from tests.lab.bridge import Bridge, counts

pytestmark = pytest.mark.usefixtures("either_database")
PREFIX = "INTG-DEF-E-Customer-"
LONG_KEY = "k" * 120
GUIDS = {"1": f"{PREFIX}1", LONG_KEY: PREFIX + sha256(f"{PREFIX}{LONG_KEY}".encode()).hexdigest()[:32]}
KEYS = [{"key": "admin", "role": "admin"}, {"key": "crm", "role": "ingest", "system": "crm"}]
SHOP = {
    "customers": {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}},
    "orders": {
        "Entity": "Order",
        "GUIDTemplate": "{~D:Record.id~}",
        "Mappings": {"GUIDCustomer": "{~D:Record.by.id~}"},
    },
}
FIRST, SECOND, ROUNDED = 820982911946154508, 820982911946154509, 820982911946154500


def names(meadow):
    return {row["GUIDCustomer"].removeprefix(PREFIX): row["Name"] for row in meadow.rows("Customer")}


@pytest.mark.slow
@pytest.mark.parametrize("key", GUIDS, ids=["plain", "hashed"])
@pytest.mark.parametrize("order", ["key guid key", "guid key guid"])
@pytest.mark.parametrize("together", [True, False])
def test_the_newest_value_of_each_field_wins_for_an_unmapped_key_and_its_guid(serve, meadow, key, order, together):
    identity = {"key": {"GUIDCustomer": key}, "guid": {"_GUIDCustomer": GUIDS[key]}}
    changes, bridge = [{"Name": "1st"}, {"Name": "2nd"}, {"Email": "3rd"}], serve()
    records = [identity[how] | change for how, change in zip(order.split(), changes, strict=True)]
    for body in [records] if together else records:
        bridge.post("Customer", body)

    assert counts(bridge.run()) == {"created": 1}
    assert [(row["GUIDCustomer"], row["Name"], row["Email"]) for row in meadow.rows("Customer")] == [
        (GUIDS[key], "2nd", "3rd")
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_a_waiting_record_does_not_overwrite_a_newer_one_under_the_rows_other_name(serve, meadow, first):
    identities, bridge = [{"GUIDOrder": 1}, {"_GUIDOrder": "INTG-DEF-E-Order-1"}], serve()
    bridge.deliver("Order", identities[first] | {"Status": "older", "GUIDCustomer": "late"})
    bridge.deliver("Order", identities[1 - first] | {"Status": "newer"})

    bridge.deliver("Customer", {"GUIDCustomer": "late"})

    assert [(row["Status"], row["IDCustomer"]) for row in meadow.rows("Order")] == [("newer", 1)]


def with_key(bridge, key, system):
    return Bridge(bridge.address, system, {"Authorization": f"Bearer {key}"})


@pytest.mark.parametrize("guid", [f"{PREFIX}1", f"{PREFIX}1".lower(), f"{PREFIX}not delivered yet", GUIDS[LONG_KEY]])
def test_a_confined_key_cannot_write_another_systems_row(serve, meadow, guid):
    bridge = serve(APIKeys=KEYS, Systems={"crm": {}})
    with_key(bridge, "admin", "default").deliver("Customer", {"GUIDCustomer": 1})
    crm, records = with_key(bridge, "crm", "crm"), [{"GUIDCustomer": 1}, {"_GUIDCustomer": guid, "Deleted": True}]

    replies = [
        crm.http.post(f"{crm.entity('Customer')}/records?run=true", json=records),
        crm.http.post(f"{crm.entity('Customer')}/records?dry_run=true", json=records),
        crm.http.post("/v1/systems/crm/comprehensions", json={"Customer": records}),
    ]

    assert [reply.status_code for reply in replies] == [422] * 3
    assert [(rejection["index"], rejection["code"]) for rejection in replies[0].json()["rejected"]] == [
        (1, "not_shared")
    ]
    assert (crm.post("Customer", records, partial=True)["accepted"], counts(crm.run())) == (1, {"created": 1})
    assert [row["Deleted"] for row in meadow.rows("Customer")] == [0, 0]


def test_a_signed_sender_is_confined_too(serve, meadow):
    secret, now = "whsec_" + base64.b64encode(b"a made-up secret for tests").decode(), datetime.now(UTC)
    crm = serve(Systems={"crm": {"WebhookSecret": secret}}).of("crm")
    body = json.dumps({"_GUIDCustomer": f"{PREFIX}1", "Deleted": True})
    signed = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("1", now, body),
    }

    assert crm.http.post(f"{crm.entity('Customer')}/records", content=body, headers=signed).status_code == 422


def test_a_confined_key_writes_its_own_rows_shared_rows_and_rows_of_no_system(serve, meadow):
    httpx.put(f"{meadow.url}Customer/Upsert", json={"GUIDCustomer": "typed in"})
    bridge = serve(APIKeys=KEYS, Systems={"crm": {}, "default": {"Entities": {"Customer": {"SharedWith": ["crm"]}}}})
    with_key(bridge, "admin", "default").deliver("Customer", {"GUIDCustomer": 1})
    guids = ["typed in", f"{PREFIX}1", "CRM-E-Customer-1"]

    with_key(bridge, "crm", "crm").deliver("Customer", [{"_GUIDCustomer": guid, "Name": "crm"} for guid in guids])

    assert names(meadow) == {"typed in": "crm", "1": "crm", "CRM-E-Customer-1": "crm"}


@pytest.mark.parametrize(("sharing", "status"), [("first", 202), ("second", 422)])
def test_the_first_system_that_has_a_row_with_no_owner_says_whom_it_is_shared_with(serve, meadow, sharing, status):
    httpx.put(f"{meadow.url}Customer/Upsert", json={"GUIDCustomer": "typed in"})
    bridge = serve(APIKeys=KEYS, Systems={"first": {}, "second": {}, "crm": {}} | {sharing: {"SharedWith": ["crm"]}})
    for admin in (with_key(bridge, "admin", system) for system in ("second", "first")):
        admin.http.put(f"{admin.entity('Customer')}/guid-map", json=[{"key": 1, "guid": "typed in"}]).raise_for_status()
    crm = with_key(bridge, "crm", "crm")

    reply = crm.http.post(f"{crm.entity('Customer')}/records", json={"_GUIDCustomer": "typed in"})

    assert reply.status_code == status


def test_long_numbers_in_a_mapped_key_stay_apart(serve, meadow):
    bridge = serve(Mappings=SHOP)
    for number in (ROUNDED, FIRST, SECOND):
        bridge.post("Customer", {"id": number, "name": str(number)}, mapping="customers")
        bridge.post("Order", {"id": number, "by": {"id": number}}, mapping="orders")
        run = bridge.run()
        assert (counts(run), bridge.problems(run)) == ({"created": 2}, [])

    assert names(meadow) == {str(number): str(number) for number in (ROUNDED, FIRST, SECOND)}
    assert [row["IDCustomer"] for row in meadow.rows("Order")] == [1, 2, 3]


@pytest.mark.parametrize("together", [True, False])
def test_a_row_that_was_stored_under_a_rounded_key_is_linked_to_and_adopted_once(serve, meadow, together):
    httpx.put(f"{meadow.url}Customer/Upsert", json={"GUIDCustomer": f"{PREFIX}{ROUNDED}", "Name": "old"})
    bridge, rows = serve(Mappings=SHOP), [{"id": FIRST, "name": "first"}, {"id": SECOND, "name": "second"}]
    bridge.post("Order", {"id": 1, "by": {"id": FIRST}}, mapping="orders")
    assert (counts(bridge.run()), meadow.rows("Order")[0]["IDCustomer"]) == ({"created": 1}, 1)
    assert counts(bridge.post("Customer", rows, mapping="customers", dry_run=True)["run"]) == {
        "updated": 1,
        "created": 1,
    }

    runs = [
        bridge.wait(bridge.post("Customer", body, mapping="customers", run=True)["run"])
        for body in ([rows] if together else rows)
    ]

    assert names(meadow) == {str(ROUNDED): "first", str(SECOND): "second"}
    assert [(problem["key"], problem["code"]) for problem in bridge.problems(runs[0])] == [(str(FIRST), "rounded_key")]


def test_a_long_key_that_no_number_gave_adopts_nothing(serve, meadow):
    httpx.put(f"{meadow.url}Customer/Upsert", json={"GUIDCustomer": f"{PREFIX}{ROUNDED}", "Name": "theirs"})
    bridge = serve(Mappings=SHOP)
    bridge.post("Customer", {"id": str(FIRST), "name": "text"}, mapping="customers")

    bridge.deliver("Customer", {"GUIDCustomer": SECOND, "Name": "unmapped"})

    assert names(meadow) == {str(ROUNDED): "theirs", str(FIRST): "text", str(SECOND): "unmapped"}
