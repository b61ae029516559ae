"""A key is given its row by name: with `PUT guid-map`, or with `_GUID<Entity>` in its record."""

import asyncio

import httpx
import pytest

from tests.lab.bridge import Bridge, counts
from tests.lab.typed_rows import codes, customer, ids, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]


@pytest.fixture(autouse=True)
def typed(meadow):
    guids = ["typed-1", "typed-2", "typed-3", "", "twice", "twice"]
    type_in(meadow, "Customer", *({"GUIDCustomer": guid, "Email": "same@x"} for guid in guids))


def bind(bridge, bindings=None, **options):
    return bridge.http.put(f"{bridge.entity('Customer')}/guid-map", json=bindings, **options)


def test_a_binding_settles_an_ambiguity(serve, meadow):
    bridge = serve(MatchFields=["Email"])
    bridge.deliver("Customer", [customer(key, "same@x", Name=key) for key in "abc"])

    as_json = bind(bridge, [{"key": "a", "guid": "typed-3"}, {"key": "b", "id": 1}])
    as_table = bind(bridge, content="Key;ID\r\nc;2\r\n", headers={"Content-Type": "text/csv"})

    assert (as_json.json(), as_table.json()) == ({"bound": 2, "rejected": []}, {"bound": 1, "rejected": []})
    assert (counts(bridge.run()), live(meadow, "Name")[:3]) == ({"updated": 3}, [("b",), ("c",), ("a",)])
    assert bridge.history("Customer", "a")[0]["matched_by"] == "guid-map"


def test_one_bad_binding_stores_nothing_and_each_names_its_cause(serve):
    bridge = serve()
    bind(bridge, {"key": "holder", "id": 3})
    bad = [
        ({"key": "a", "id": 99}, "no_match"),
        ({"key": "b", "guid": "TYPED-2"}, "no_match"),
        ({"key": "c", "id": 2, "guid": "typed-1"}, "no_match"),
        ({"key": "d", "id": 4}, "unusable_guid"),
        ({"key": "e", "guid": "twice"}, "unusable_guid"),
        ({"key": "f", "id": 3}, "match_taken"),
        ({"key": "g", "id": 1}, "match_taken"),
        ({"key": "good", "id": 2}, "invalid_key"),
        ({"key": "h", "id": "1.5"}, "invalid_value"),
        ({"key": "i"}, "missing_key"),
        ({"key": "j", "id": 2, "giud": "x"}, "unknown_field"),
        (7, "not_an_object"),
    ]
    bindings = [{"key": "good", "id": 1}, *(binding for binding, _ in bad)]

    refused = bind(bridge, bindings)

    assert (refused.status_code, ids(bridge)) == (422, {"holder": 3})
    assert [rejection["code"] for rejection in refused.json()["rejected"]] == [code for _, code in bad]
    assert bind(bridge, bindings, params={"partial": True}).json()["bound"] == 1
    assert ids(bridge) == {"good": 1, "holder": 3}


def test_keys_can_swap_rows_and_their_children_follow(serve, meadow):
    bridge = serve()
    bind(bridge, [{"key": "a", "id": 1}, {"key": "b", "id": 2}])
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"})
    bridge.deliver("Customer", customer("a", Name="a"))

    assert bind(bridge, [{"key": "a", "id": 2}, {"key": "b", "id": 1}]).json()["bound"] == 2
    assert counts(bridge.deliver("Customer", customer("a", Name="a")))["updated"] == 2
    assert (live(meadow, "IDCustomer", entity="Order"), live(meadow, "Name")[1]) == ([(2,)], ("a",))


def test_an_exported_map_can_be_put_back(serve):
    bridge = serve()
    bridge.deliver("Customer", [customer("own"), customer("-5", _GUIDCustomer="typed-1")])
    mapped, path = bridge.guid_map("Customer"), f"{bridge.entity('Customer')}/guid-map"
    bridge.deliver("Customer", {"_GUIDCustomer": "typed-2"})
    exported = bridge.http.get(path, params={"format": "ndjson"})
    bridge.http.delete(path)

    bind(bridge, content=exported.content, headers={"Content-Type": exported.headers["Content-Type"]})

    assert bridge.guid_map("Customer") == mapped


def test_nothing_is_bound_while_meadow_is_down(serve, proxy):
    bridge = serve(RecordPushRetryThreshold=0)
    proxy.fault = lambda call: asyncio.sleep(0, httpx.Response(503))

    assert (bind(bridge, {"key": "a", "id": 1}).status_code, ids(bridge)) == (503, {})


def test_a_record_binds_its_new_key_and_is_warned_if_that_cannot_be(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", [customer("a", _GUIDCustomer="typed-1", Name="a"), customer("own", Name="own")])
    records = [("own", "typed-2"), ("b", "typed-1"), ("c", "no-such-row"), ("d", "twice"), ("a", "typed-1")]

    run = bridge.deliver("Customer", [customer(key, _GUIDCustomer=guid, Name=key) for key, guid in records])
    bridge.deliver("Customer", {"_GUIDCustomer": "typed-1", "Tier": "gold"})

    expected = [("b", "match_taken"), ("c", "guid_not_bound"), ("d", "unusable_guid"), ("own", "guid_not_bound")]
    assert (codes(bridge, run), ids(bridge)) == (expected, {"a": 1, "own": 7, "c": 8})
    assert live(meadow, "Name", "Tier")[:2] == [("a", "gold"), ("", "")]


def test_a_composite_key_binds_too_and_a_new_row_gets_the_guid_that_it_names(serve, meadow):
    bridge = serve(KeyFields=["shop", "number"])

    bridge.deliver("Customer", [{"shop": "s", "number": n, "_GUIDCustomer": f"typed-{n}"} for n in (1, 9)])

    assert {key: entry["guid"] for key, entry in bridge.guid_map("Customer").items()} == {
        f'{{"number":{n},"shop":"s"}}': f"typed-{n}" for n in (1, 9)
    }
    assert len(meadow.rows("Customer")) == 7


def test_a_confined_key_reaches_another_systems_row_only_through_the_settings(serve, meadow):
    keys = [{"key": "a" * 20, "role": "admin"}, {"key": "b" * 20, "role": "admin", "system": "billing"}]
    billing_options = {"MatchSystem": "default", "WritableFields": ["Tier"]}
    address = serve(APIKeys=keys, Systems={"billing": billing_options}).address
    crm = Bridge(address, "default", {"Authorization": f"Bearer {'a' * 20}"})
    billing = Bridge(address, "billing", {"Authorization": f"Bearer {'b' * 20}"})
    crm.deliver("Customer", [customer(1, _GUIDCustomer="typed-1", Name="Ada"), customer(2, Name="Bob")])

    for guid in ("typed-1", "INTG-DEF-E-Customer-2"):
        posted = billing.post("Customer", [customer("x", _GUIDCustomer=guid), {"_GUIDCustomer": guid}], partial=True)
        rejected = posted["rejected"] + bind(billing, {"key": "x", "guid": guid}).json()["rejected"]
        assert [rejection["code"] for rejection in rejected] == ["not_shared"] * 3
    billing.deliver("Customer", customer(1, Tier="gold"))
    billing.deliver("Customer", {"_GUIDCustomer": "typed-1", "Name": "overwritten"})

    assert live(meadow, "Name", "Tier")[0] == ("Ada", "gold")


def test_a_composite_key_cannot_name_a_look_alike_or_another_keys_new_guid(serve, meadow):
    bridge = serve(KeyFields=["n"])
    guids = ["TYPED-1", "fresh-guid", "fresh-guid"]

    run = bridge.deliver("Customer", [{"n": n, "_GUIDCustomer": guid} for n, guid in enumerate(guids)])

    assert [code for _, code in codes(bridge, run)] == ["guid_conflict", "match_taken"]
    assert [guid for (guid,) in live(meadow, "GUIDCustomer")[::6]] == ["typed-1", "fresh-guid"]


@pytest.mark.parametrize("is_duplicated", [False, True])
def test_a_confined_admin_does_not_learn_the_guid_of_another_systems_row(serve, lab, is_duplicated):
    keys = [{"key": "all", "role": "admin"}, {"key": "own", "role": "admin", "system": "shop"}]
    address = serve(APIKeys=keys, Systems={"shop": {}}).address
    crm = Bridge(address, "default", {"Authorization": "Bearer all"})
    crm.deliver("Customer", customer("hush@example.com"))
    if is_duplicated:
        type_in(lab, "Customer", {"GUIDCustomer": "INTG-DEF-E-Customer-hush@example.com"})

    refusal = bind(Bridge(address, "shop", {"Authorization": "Bearer own"}), {"key": "x", "id": 7})

    assert ([rejection["code"] for rejection in refusal.json()["rejected"]], "hush" in refusal.text) == (
        ["not_shared"],
        False,
    )
