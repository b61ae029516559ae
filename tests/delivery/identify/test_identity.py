from hashlib import sha256

import httpx
import pytest

from tests.lab.bridge import counts

pytestmark = pytest.mark.usefixtures("either_database")
PREFIX = "INTG-DEF-E-Customer-"


def hashed(prefix, key, limit=128):
    return prefix[: limit - 32] + sha256(f"{prefix}{key}".encode()).hexdigest()[:32]


def another_tool_writes(meadow, entity, guid, **values):
    return httpx.put(f"{meadow.url}{entity}/Upsert", json={f"GUID{entity}": guid, **values}).json()[f"ID{entity}"]


def entity_options(**entities):
    return {"Systems": {"default": {"Entities": entities}}}


TWINS = [
    ("0015000000Gv7qJ", "0015000000Gv7qj"),
    ("rené", "rene"),
    ("straße", "strasse"),
    ("a😀", "a🎉"),
    ("あ", "ア"),
    ("x", "x "),
    ("Ａ", "a\u200b"),
]


@pytest.mark.parametrize("in_one_run", [True, False])
def test_look_alike_keys_get_their_own_rows_and_children(serve, meadow, in_one_run):
    bridge, keys = serve(RecordThresholdForBulkUpsert=0), [key for pair in TWINS for key in pair]
    for part in [keys] if in_one_run else zip(*TWINS, strict=True):
        bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": f"<{key}>"} for key in part])

    serve().deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": key, "Total": n} for n, key in enumerate(keys)])

    names = {row["IDCustomer"]: row["Name"] for row in meadow.rows("Customer")}
    assert len(names) == len(keys)
    assert {int(row["Total"]): names[row["IDCustomer"]] for row in meadow.rows("Order")} == {
        n: f"<{key}>" for n, key in enumerate(keys)
    }


def test_a_look_alike_that_another_tool_wrote_is_neither_overwritten_nor_linked(serve, meadow):
    another_tool_writes(meadow, "Customer", f"{PREFIX}ABC", Name="theirs")
    bridge = serve()
    assert counts(bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "abc"})) == {"waiting": 1}

    bridge.deliver("Customer", {"GUIDCustomer": "abc", "Name": "ours"})

    theirs, ours = meadow.rows("Customer")
    assert (theirs["GUIDCustomer"], theirs["Name"]) == (f"{PREFIX}ABC", "theirs")
    assert ours["GUIDCustomer"] == hashed(PREFIX, "abc")
    assert meadow.rows("Order")[0]["IDCustomer"] == ours["IDCustomer"]


def test_systems_whose_guids_meet_keep_their_rows_apart(serve, meadow):
    systems = {"a": {"AdapterSetGUIDMarshalPrefix": "SYS"}, "b": {"AdapterSetGUIDMarshalPrefix": "SYS-B"}}
    bridge = serve(EntityGUIDMarshalPrefix="", Systems=systems)
    bridge.of("a").deliver("Customer", {"GUIDCustomer": "B-1", "Name": "a"})
    bridge.of("b").deliver("Customer", {"GUIDCustomer": "1", "Name": "b"})

    assert [(row["GUIDCustomer"], row["Name"]) for row in meadow.rows("Customer")] == [
        ("SYS-B-1", "a"),
        (hashed("SYS-B-", 1), "b"),
    ]


def test_numbers_are_one_key_however_spelled_and_keep_every_digit(serve, meadow):
    bridge = serve()
    keys = ["7", "7.0", '"7"', '"007"', "0", "9007199254740992", "9007199254740993"]

    bridge.deliver(
        "Order", "[" + ",".join(f'{{"GUIDOrder": {key}, "Total": 1234567890123456.78}}' for key in keys) + "]"
    )

    assert sorted(bridge.guid_map("Order")) == ["0", "007", "7", "9007199254740992", "9007199254740993"]
    assert [str(row["Total"]) for row in meadow.rows("Order")] == ["1234567890123456.78"] * 5


def test_a_key_too_long_for_the_column_gets_the_hashed_guid(serve, meadow):
    key = "123e4567-e89b-12d3-a456-426614174000"
    serve().deliver("Product", {"GUIDProduct": key})
    assert [row["GUIDProduct"] for row in meadow.rows("Product")] == [hashed("INTG-DEF-E-Product-", key, 36)]


def test_awkward_keys_find_their_rows_again_without_the_map(serve, meadow):
    keys = [
        "a,b",
        "a~b",
        "a/b?c#d%20",
        "tab\there",
        "end ",
        "..",
        "é" * 1024,
        "é" * 1023 + "e",
        "q'\"\\",
        "x",
        "X",
        "+ +",
        "a\nb",
    ]
    records, bridge = [{"GUIDCustomer": key, "Name": str(n)} for n, key in enumerate(keys)], serve()
    assert counts(bridge.deliver("Customer", records)) == {"created": len(keys)}
    before = bridge.guid_map("Customer", limit=2)

    assert bridge.http.delete(f"{bridge.entity('Customer')}/guid-map").json() == {"forgotten": len(keys)}

    assert counts(bridge.deliver("Customer", records[::-1])) == {"updated": len(keys)}
    assert bridge.guid_map("Customer") == before
    assert len(meadow.rows("Customer")) == len(before) == len(keys)


def test_a_guid_that_meadow_would_replace_is_hashed(serve, meadow):
    bridge = serve(AdapterSetGUIDMarshalPrefix="", EntityGUIDMarshalPrefix="")
    bridge.deliver("Customer", [{"GUIDCustomer": key} for key in ("abcd", "abcde", "0x0000000000000000")])
    assert {row["GUIDCustomer"] for row in meadow.rows("Customer")} == {
        hashed("", "abcd"),
        "abcde",
        hashed("", "0x0000000000000000"),
    }


def test_composite_keys_stay_apart_and_can_be_referred_to(serve, meadow):
    bridge = serve(**entity_options(Customer={"KeyFields": ["x", "org.id"]}))
    customers = [
        {"org": {"id": "a-b"}, "x": "c", "Name": "1"},
        {"org": {"id": "a"}, "x": "b-c", "Name": "2"},
        {"org": {"id": "5"}, "x": 6},
    ]
    bridge.post("Customer", [*customers, {"$compositeKey": '{"x": "6", "org.id": 5}', "Name": "3"}])
    references = ['{"org.id":"a-b","x":"c"}', {"x": "b-c", "org": {"id": "a"}}, {"org.id": 5, "x": 6}]

    run = bridge.deliver(
        "Order", [{"GUIDOrder": n, "Status": n, "GUIDCustomer": key} for n, key in enumerate(references, 1)]
    )

    assert (counts(run), bridge.problems(run)) == ({"created": 6}, [])
    names = {row["IDCustomer"]: row["Name"] for row in meadow.rows("Customer")}
    assert all(names[row["IDCustomer"]] == row["Status"] for row in meadow.rows("Order"))
    assert bridge.guid_map("Customer")['{"org.id":5,"x":6}']["guid"] == hashed(PREFIX, '{"org.id":5,"x":6}')


@pytest.mark.parametrize("key", ["plain", "with~tilde", "with,comma"])
def test_a_row_that_the_original_wrote_is_adopted_even_if_deleted(serve, meadow, key):
    row_id = another_tool_writes(meadow, "Customer", PREFIX + key, Email="kept")
    httpx.delete(f"{meadow.url}Customer/{row_id}")

    assert counts(serve().deliver("Customer", {"GUIDCustomer": key, "Name": "ours"})) == {"updated": 1}
    assert [(row["IDCustomer"], row["Name"], row["Email"], row["Deleted"]) for row in meadow.rows("Customer")] == [
        (row_id, "ours", "kept", 0)
    ]


def test_cut_guids_are_adopted_once_and_never_made(serve, meadow):
    short, first, second = "k" * 30, "L" * 36 + "1", "L" * 36 + "2"
    another_tool_writes(meadow, "Customer", f"INTG-D{short}")
    another_tool_writes(meadow, "Customer", "L" * 36)
    bridge = serve(AllowGUIDTruncation=True, GUIDMaxLength=36)

    assert counts(bridge.deliver("Customer", [{"GUIDCustomer": key} for key in (short, first, second)])) == {
        "updated": 2,
        "created": 1,
    }
    assert bridge.guid_map("Customer")[second]["guid"] == hashed(PREFIX, second, 36)


def test_a_record_can_address_a_row_by_its_guid(serve, meadow):
    another_tool_writes(meadow, "Customer", "FOREIGN-1", Name="theirs")
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})
    addressed = [{"_GUIDCustomer": guid, "Name": "B"} for guid in ("FOREIGN-1", "foreign-1", f"{PREFIX}1", "abc")]

    run = bridge.deliver("Customer", addressed)

    assert counts(run) == {"updated": 2, "failed": 2}
    assert {problem["code"] for problem in bridge.problems(run)} == {"guid_conflict", "invalid_guid"}
    assert [(row["GUIDCustomer"], row["Name"]) for row in meadow.rows("Customer")] == [
        ("FOREIGN-1", "B"),
        (f"{PREFIX}1", "B"),
    ]
    assert counts(bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})) == {"updated": 1, "failed": 2}


def test_a_write_by_guid_from_another_system_spoils_the_owners_hash(serve, meadow):
    bridge = serve(Systems={"other": {}})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})
    bridge.of("other").deliver("Customer", {"_GUIDCustomer": f"{PREFIX}1", "Name": "B"})

    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "A"})

    assert [row["Name"] for row in meadow.rows("Customer")] == ["A"]


def test_a_changed_prefix_is_refused_until_the_map_is_forgotten(serve, meadow):
    serve().deliver("Customer", {"GUIDCustomer": 1})
    bridge = serve(AdapterSetGUIDMarshalPrefix="NEW")

    run = bridge.deliver("Customer", {"GUIDCustomer": 1})

    assert "would duplicate" in bridge.problems(run)[0]["detail"]
    assert len(meadow.rows("Customer")) == 1
    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map")
    assert counts(bridge.run()) == {"created": 1}


def test_changed_key_fields_are_refused_until_the_map_is_forgotten(serve, meadow):
    serve().deliver("Customer", {"GUIDCustomer": 1})
    bridge = serve(**entity_options(Customer={"KeyFields": ["Email"]}))

    refused = bridge.http.post(f"{bridge.entity('Customer')}/records", json={"Email": "e"})

    assert (refused.status_code, refused.json()["code"]) == (409, "identity_changed")
    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map")
    assert counts(bridge.deliver("Customer", {"Email": "e"})) == {"created": 1}


def test_an_id_that_now_belongs_to_another_row_is_neither_deleted_linked_nor_updated(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": key} for key in ("deleted", "parent", "edited")])
    lab.sql("UPDATE Customer SET GUIDCustomer = CONCAT('OTHER-', IDCustomer), Name = 'other'")
    bridge.post("Customer", [{"GUIDCustomer": "deleted", "Deleted": True}, {"GUIDCustomer": "edited", "Name": "new"}])

    run = bridge.deliver("Order", [{"GUIDOrder": key, "GUIDCustomer": key} for key in ("deleted", "parent")])

    assert counts(run) == {"unchanged": 1, "created": 1, "waiting": 2}
    assert [(row["Name"], row["Deleted"]) for row in lab.rows("Customer")] == [("other", 0)] * 3 + [("new", 0)]
    assert lab.rows("Order") == []
    assert counts(bridge.deliver("Customer", {"GUIDCustomer": "parent", "Name": "parent"})) == {
        "created": 2,
        "waiting": 1,
    }


def test_a_first_load_skips_its_lookups_only_where_meadow_has_nothing_under_the_prefix(serve, meadow, proxy):
    another_tool_writes(meadow, "Author", "intg-def-e-author-k1", Name="theirs")
    bridge = serve(RecordThresholdForBulkUpsert=0)

    for entity in ("Book", "Author"):
        assert counts(bridge.deliver(entity, [{f"GUID{entity}": key} for key in ("k1", "k2", "K2")])) == {"created": 3}

    assert (len(meadow.rows("Book")), len(meadow.rows("Author"))) == (3, 4)
    # Both are asked for the prefix. The authors are then looked up, with one more page in case Meadow caps its lists.
    assert [sum(call.path.startswith(plural) for call in proxy.calls) for plural in ("Books/", "Authors/")] == [1, 3]


@pytest.mark.parametrize("names", [("_GUIDCustomer", "GUIDCustomer"), ("GUIDCustomer", "_GUIDCustomer")])
def test_the_newer_value_wins_when_a_new_row_is_named_by_key_and_by_guid(serve, meadow, names):
    identities = {"GUIDCustomer": 1, "_GUIDCustomer": f"{PREFIX}1"}
    serve().deliver("Customer", [{name: identities[name], "Name": name} for name in names])
    assert [row["Name"] for row in meadow.rows("Customer")] == [names[-1]]


def test_a_key_that_the_tables_character_set_lacks_gets_the_hashed_guid(serve, lab):
    lab.sql("ALTER TABLE Author CONVERT TO CHARACTER SET utf8mb3")
    try:
        assert counts(serve().deliver("Author", [{"GUIDAuthor": key} for key in ("a", "b😀")])) == {"created": 2}
    finally:
        lab.sql("ALTER TABLE Author CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci")
    assert hashed("INTG-DEF-E-Author-", "b😀") in {row["GUIDAuthor"] for row in lab.rows("Author")}
