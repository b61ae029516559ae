"""A key with no row takes the one live row that has its values."""

import asyncio

import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold, lose_reply
from tests.lab.typed_rows import BY_EMAIL, codes, customer, ids, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]


def test_a_matched_row_keeps_its_guid_and_its_key_keeps_the_row(serve, meadow):
    type_in(meadow, "Customer", {"GUIDCustomer": "typed-ada", "Email": "ADA@example.com", "Name": "Ada", "Tier": "t"})
    bridge = serve(**BY_EMAIL)

    first = bridge.deliver("Customer", [customer(1, "ada@example.com", Name="Ada L"), customer(2, "bob@example.com")])
    second = bridge.deliver("Customer", customer(1, "new@example.com"))

    assert (counts(first), counts(second), codes(bridge, first)) == ({"created": 1, "updated": 1}, {"updated": 1}, [])
    assert live(meadow, "GUIDCustomer", "Email", "Name", "Tier") == [
        ("typed-ada", "new@example.com", "Ada L", "t"),
        ("INTG-DEF-E-Customer-2", "bob@example.com", "", ""),
    ]
    oldest = bridge.history("Customer", 1)[-1]
    assert (oldest["matched_by"], oldest["before"]) == ("Email", {"Email": "ADA@example.com", "Name": "Ada"})
    assert [bridge.find("Customer", key)["matched_by"] for key in (1, 2)] == ["Email", None]
    assert (list(bridge.guid_map("Customer", guid="typed-ada")), bridge.reconcile()) == (["1"], [])


def test_blanks_and_deleted_rows_never_match_and_an_ambiguity_names_its_ids(serve, meadow):
    type_in(meadow, "Customer", *({"Email": email} for email in ("", "twice@x", "TWICE@x ", "deleted@x")))
    meadow.sql("UPDATE Customer SET Deleted = 1 WHERE Email = 'deleted@x'")
    bridge = serve(**BY_EMAIL)
    blanks = [customer(n, blank) for n, blank in enumerate(["", " ", "\u200b", None])]

    run = bridge.deliver("Customer", [*blanks, customer("twice", "twice@x"), customer("deleted", "deleted@x")])

    [problem] = bridge.problems(run)
    assert (counts(run), problem["code"], problem["field"]) == ({"created": 5, "failed": 1}, "ambiguous_match", "Email")
    assert "IDs 2, 3." in problem["detail"]
    assert min(ids(bridge).values()) == 5


def test_any_value_is_found_and_in_few_requests(serve, meadow, proxy):
    odd = [
        "a,b",
        "a~b",
        "a_b",
        "a%b",
        "a\\b",
        'O\'Neil "x"',
        "a/b?c#d;e",
        "line\nbreak",
        "%2C",
        "..",
        "Straße",
        "ü" * 9000,
    ]
    notes = [*odd, *(f"{start}{n}" for start in ("Doe, J", "x~", "long " * 900) for n in range(100))]
    decoys = ["a", "b", "aXb", "ü" * 9001, "x~1 and more"]
    typed = type_in(meadow, "Customer", *({"Notes": note} for note in notes + decoys))
    bridge = serve(MatchFields=["notes"], RecordThresholdForBulkUpsert=0)

    posted = [customer(n, Notes=note.replace("Straße", "strasse")) for n, note in enumerate([*notes, "a~c", "a,c"])]
    run = bridge.deliver("Customer", posted)

    assert counts(run) == {"updated": len(notes), "created": 2}
    assert [ids(bridge)[str(n)] for n in range(len(notes))] == typed[: len(notes)]
    assert len([call for call in proxy.calls if "~Notes~" in call.path]) < 20
    assert max(len(call.path) for call in proxy.calls) < 8000


@pytest.mark.parametrize(
    ("collation", "stored", "expected"), [("bin", "ada", [3, 1, 4]), ("general_ci", "ada", [1, None, None])]
)
def test_the_database_says_what_is_equal(serve, meadow, collation, stored, expected):
    change = "ALTER TABLE Customer MODIFY Email CHAR(128) NOT NULL DEFAULT '' COLLATE utf8mb4_{}"
    meadow.sql(change.format(collation))
    try:
        type_in(meadow, "Customer", {"Email": stored}, {"Email": "maß"})
        bridge = serve(**BY_EMAIL, Meadow={"Concurrency": 1})
        bridge.deliver("Customer", [customer(n, email) for n, email in enumerate(["Ada", "ada", "ADA", "mas"])])
    finally:
        meadow.sql(change.format("unicode_ci"))

    found = ids(bridge)
    assert (found["3"] == 2) == (collation == "general_ci")
    assert [found.get(key, 0) == 1 for key in "012"] == [item == 1 for item in expected]
    assert [key in found for key in "012"] == [item is not None for item in expected]


def test_several_fields_of_any_kind_must_all_match_and_a_posted_zero_is_no_blank(serve, meadow):
    at = "2024-03-01 10:00:00"
    rows = [(total, placed, n) for total in ("12.50", "0") for placed in (at, "2024-03-02") for n in (0, 7)]
    type_in(meadow, "Order", *(dict(zip(("Total", "PlacedAt", "IDCustomer"), row, strict=True)) for row in rows))
    bridge = serve(MatchFields=["Total", "PlacedAt", "IDCustomer"])
    posted = [("12.5", "2024-03-01T11:00:00+01:00", "7"), (0, "2024-03-02", 0), (0, at, ""), (13, at, 7)]

    fields = ("Total", "PlacedAt", "IDCustomer")
    bridge.deliver(
        "Order", [{"GUIDOrder": n, **dict(zip(fields, record, strict=True))} for n, record in enumerate(posted)]
    )

    found = ids(bridge, "Order")
    assert (found["0"], found["1"], {found["2"], found["3"]}) == (2, 7, {9, 10})


@pytest.mark.parametrize("is_typed", [False, True])
def test_two_new_keys_with_one_email_get_one_row_in_a_batch_and_across_pages(serve, meadow, is_typed):
    if is_typed:
        type_in(meadow, "Customer", {"Email": "same@x"}, {"Email": "last@x"})
    emails = {0: "same@x", 1: "SAME@x", 999: "last@x", 1000: "last@x", 1001: "same@x"}
    bridge = serve(**BY_EMAIL)

    run = bridge.deliver("Customer", [customer(n, emails.get(n, f"{n}@x")) for n in range(1002)])

    assert codes(bridge, run) == [(key, "match_taken") for key in ("1", "1000", "1001")]
    assert len(set(live(meadow, "Email"))) == len(meadow.rows("Customer")) == 999


def test_a_record_that_meadow_refuses_leaves_the_row_to_the_next_key(serve, meadow):
    type_in(meadow, "Coupon", {"Code": "used", "Percent": 1}, {"Code": "typed", "Percent": 2})
    bridge = serve(MatchFields=["Percent"])
    coupons = [("bad", "used", 3), ("good", "new", 3), ("bad match", "used", 2)]

    run = bridge.deliver("Coupon", [{"GUIDCoupon": key, "Code": code, "Percent": n} for key, code, n in coupons])
    later = bridge.post("Coupon", {"GUIDCoupon": "match", "Percent": 2})

    assert (later["accepted"], codes(bridge, run)) == (1, [("bad", "refused"), ("bad match", "refused")])
    assert counts(bridge.run(retry_failed=False)) == {"updated": 1}
    assert (ids(bridge, "Coupon")["match"], len(meadow.rows("Coupon"))) == (2, 3)


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_kill_between_two_keys_with_one_email_leaves_one_row(launch, meadow, proxy, has_landed):
    type_in(meadow, "Customer", {"Email": "typed@x", "Name": "before"})
    service, hold = launch(**BY_EMAIL, RecordThresholdForBulkUpsert=0), Hold(after=has_landed)

    async def never_answered(call):
        await hold(call)
        return httpx.Response(503)

    proxy.once(lambda call: call.is_write, never_answered)
    posted = [customer(n, email, Name="after") for n, email in enumerate(["new@x", "typed@x"] * 2)]
    run = service.api.post("Customer", posted, run=True)["run"]
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()
    service.start_after_lease()

    run = service.api.wait(run)
    assert (counts(run), live(meadow, "Email")) == (
        {"created": 1, "updated": 1, "failed": 2},
        [("typed@x",), ("new@x",)],
    )
    assert codes(service.api, run) == [("2", "match_taken"), ("3", "match_taken")]
    assert [write["before"]["Name"] for write in service.api.history("Customer", 1)] == ["before"]


def test_two_systems_that_bring_one_email_at_once_share_one_row(serve, meadow, proxy):
    crm, hold = serve(MatchFields=["Email"], Systems={"shop": {}}), Hold()
    proxy.once(lambda call: call.is_write, hold)
    first = crm.post("Customer", customer(1, "ada@x", Name="Ada"), run=True)["run"]
    assert hold.reached.wait(30)
    proxy.calls.clear()

    second = crm.of("shop").post("Customer", customer("s", "ADA@x", Tier="gold"), run=True)["run"]
    eventually(lambda: len([call for call in proxy.calls if "~Email~" in call.path]) > 1)
    hold.released.set()

    assert (counts(crm.wait(first)), counts(crm.wait(second))) == ({"created": 1}, {"updated": 1})
    assert live(meadow, "Name", "Tier") == [("Ada", "gold")]


def test_an_outage_is_not_taken_for_no_match(serve, meadow, proxy):
    type_in(meadow, "Customer", {"Email": "ada@x"}, {"Email": "a~b@x"})
    bridge = serve(**BY_EMAIL, RecordPushRetryThreshold=1)
    proxy.fault = lambda call: asyncio.sleep(0, httpx.Response(404) if "~Email~" in call.path else None)

    assert bridge.deliver("Customer", [customer(1, "ada@x"), customer(2, "a~b@x")])["state"] == "failed"
    proxy.once(lambda call: call.is_write, lose_reply)

    assert (counts(bridge.run()), ids(bridge)) == ({"updated": 2}, {"1": 1, "2": 2})


@pytest.mark.parametrize("guid", ["", "0xDe", "0x0000000000000000", "00000000-0000-0000-0000-000000000000", "shared"])
def test_a_row_without_a_guid_of_its_own_is_not_written(serve, meadow, proxy, guid):
    type_in(
        meadow, "Customer", {"GUIDCustomer": "shared", "Email": "other@x"}, {"GUIDCustomer": guid, "Email": "ada@x"}
    )
    bridge = serve(**BY_EMAIL)

    [problem] = bridge.problems(bridge.deliver("Customer", customer(1, "ada@x", Name="Ada")))

    assert (problem["code"], proxy.writes) == ("unusable_guid", [])
    assert "ID 2" in problem["detail"]
    meadow.sql("UPDATE Customer SET GUIDCustomer = UUID() WHERE IDCustomer = 2")
    assert (counts(bridge.run()), live(meadow, "Name")) == ({"updated": 1}, [("",), ("Ada",)])


def test_a_forgotten_map_comes_back_with_the_same_rows(serve, meadow):
    type_in(meadow, "Customer", {"Email": "typed@x"})
    bridge, emails = serve(**BY_EMAIL), ["typed@x", "new@x", "typed@x", "new@x", ""]
    posted = [customer(n, email, Name=f"name {n}") for n, email in enumerate(emails)]
    bridge.deliver("Customer", posted)
    mapped, rows = ids(bridge), live(meadow, "IDCustomer", "Name")

    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map")
    run = bridge.deliver("Customer", posted)

    assert (counts(run), ids(bridge), live(meadow, "IDCustomer", "Name")) == ({"updated": 3, "failed": 2}, mapped, rows)


def test_a_match_that_a_cancel_kept_from_being_written_does_not_count(serve, meadow, proxy):
    type_in(meadow, "Customer", *({"Email": f"{n}@x"} for n in range(3)))
    bridge, hold = serve(**BY_EMAIL, Meadow={"Concurrency": 1}), Hold()
    proxy.once(lambda call: call.is_write, hold)
    run = bridge.post("Customer", [customer("a", "0@x"), customer("b", "1@x")], run=True)["run"]
    assert hold.reached.wait(30)
    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    hold.released.set()
    bridge.wait(run)

    bridge.deliver("Customer", customer("b", "2@x"))

    assert ids(bridge) == {"a": 1, "b": 3}


def test_a_delete_takes_a_row_only_if_no_other_key_wants_it(serve, meadow):
    type_in(meadow, "Customer", {"Email": "gone@x"}, {"Email": "stays@x"})
    bridge = serve(**BY_EMAIL)
    deletes = [customer(1, "gone@x", Deleted=True), customer(2, "stays@x", Deleted=True)]

    run = bridge.deliver("Customer", [*deletes, customer(3, "stays@x")])
    type_in(meadow, "Customer", {"Email": "gone@x"})

    assert counts(run) == {"deleted": 1, "unchanged": 1, "updated": 1}
    assert (counts(bridge.deliver("Customer", deletes)), live(meadow, "IDCustomer")) == ({"unchanged": 2}, [(2,), (3,)])


@pytest.mark.parametrize(("policy", "state"), [("wait", "waiting"), ("fail", "failed")])
def test_a_system_that_creates_nothing_delivers_once_the_row_is_there(serve, meadow, policy, state):
    bridge = serve(MatchFields=["Email"], OnNoMatch=policy)

    run = bridge.deliver("Customer", [customer(1, "ada@x"), customer(2, ""), {"_GUIDCustomer": "no-such-row"}])

    assert (counts(run), {code for _, code in codes(bridge, run)}) == ({state: 3}, {"no_match"})
    type_in(meadow, "Customer", {"Email": "ada@x"})
    assert (counts(bridge.run()), len(meadow.rows("Customer"))) == ({"updated": 1, state: 2}, 1)


def test_a_dry_run_foresees_the_real_one_and_lists_every_match(serve, meadow, proxy):
    type_in(meadow, "Customer", *({"Email": f"{min(n, 150)}@x"} for n in range(152)))
    bridge = serve(**BY_EMAIL, RecordThresholdForBulkUpsert=0)
    posted = [customer(n, f"{n % 155}@x") for n in range(310)]
    previewed = bridge.post("Customer", posted, dry_run=True)
    bridge.post("Customer", posted)

    dry = bridge.run(dry_run=True)

    assert (proxy.writes, ids(bridge)) == ([], {})
    matches = {problem["key"]: problem["detail"] for problem in bridge.problems(dry) if problem["code"] == "matched"}
    assert all(f"ID {n + 1} " in matches[str(n)] for n in range(150))
    assert dry["entities"][0]["samples"][0]["IDCustomer"] == 1
    groups = {group["code"]: group["count"] for group in previewed["problems"]}
    assert groups == {"matched": 150, "ambiguous_match": 2, "match_taken": 154, "not_matched": 4}
    assert counts(dry) == counts(bridge.run()) == {"updated": 150, "created": 4, "failed": 156}


@pytest.mark.parametrize(
    "options", [{"MatchFields": ["Emial"]}, {"MatchFields": ["Preferences"]}, {"WritableFields": ["IDCustomer"]}]
)
def test_an_option_with_a_wrong_column_fails_the_records_and_writes_nothing(serve, meadow, options):
    bridge = serve(**options)

    [problem] = bridge.problems(bridge.deliver("Customer", customer(1, "ada@x")))

    assert (problem["code"], meadow.rows("Customer")) == ("unknown_column", [])
    assert next(iter(options)) in problem["detail"]


def test_a_revert_gives_the_row_back_and_can_itself_be_reverted(serve, meadow):
    type_in(meadow, "Customer", {"Email": "wrong@x", "Name": "Wrong"}, {"Email": "right@x", "Name": "Right"})
    bridge = serve(**BY_EMAIL)
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    run = bridge.deliver("Customer", customer(1, "wrong@x", Name="Ada"))

    reverted = bridge.revert(run)
    assert (counts(reverted), ids(bridge)) == ({"updated": 1, "deleted": 1}, {})
    assert live(meadow, "Name") == [("Wrong",), ("Right",)]
    again = bridge.revert(reverted)
    assert (ids(bridge), live(meadow, "Name"), bridge.reconcile()) == ({"1": 1}, [("Ada",), ("Right",)], [])
    bridge.revert(again)

    bridge.deliver("Customer", customer(1, "right@x", Name="Ada"))
    assert live(meadow, "Name") == [("Wrong",), ("Ada",)]


def test_a_repair_brings_a_lost_row_back_or_takes_the_one_that_was_typed_in_again(serve, meadow):
    type_in(
        meadow, "Customer", {"GUIDCustomer": "typed-1", "Email": "1@x"}, {"GUIDCustomer": "typed-2", "Email": "2@x"}
    )
    bridge = serve(**BY_EMAIL)
    bridge.deliver("Customer", [customer(n, f"{n}@x", Name=f"name {n}") for n in (1, 2)])
    meadow.sql("DELETE FROM Customer")
    type_in(meadow, "Customer", {"GUIDCustomer": "retyped", "Email": "2@x"})

    assert counts(bridge.repair()) == {"created": 1, "updated": 1}
    assert live(meadow, "GUIDCustomer", "Name") == [("retyped", "name 2"), ("typed-1", "name 1")]
    assert bridge.reconcile() == []


def test_a_duplicate_that_was_reverted_stays_deleted_once_the_record_is_corrected(serve, meadow):
    type_in(meadow, "Customer", {"Email": "ada@x"})
    bridge = serve(**BY_EMAIL)
    run = bridge.deliver("Customer", [customer(1, " ada@x"), customer(2, "bob@x")])
    assert (codes(bridge, run), counts(run)) == ([("1", "doubtful_key")], {"created": 1, "waiting": 1})
    allowed = bridge.run(allow=["doubtful_key"])
    assert codes(bridge, allowed) == [("1", "stray_blanks")]
    bridge.revert(allowed)
    bridge.revert(run)
    before = ids(bridge)

    bridge.deliver("Customer", [customer(1, "ada@x"), customer(2, "bob@x")])

    assert (live(meadow, "Email"), ids(bridge)) == ([("ada@x",), ("bob@x",)], before | {"1": 1})


def test_a_list_that_the_host_cuts_short_is_not_taken_for_no_match(serve, meadow, proxy):
    type_in(meadow, "Customer", *({"Email": f"{n}@x"} for n in range(30)))

    async def cut(call):
        return httpx.Response(200, json=(await call.forward()).json()[:10]) if "~Email~" in call.path else None

    proxy.fault = cut
    assert counts(serve(**BY_EMAIL).deliver("Customer", [customer(n, f"{n}@x") for n in range(30)])) == {"updated": 30}


def test_what_the_column_cuts_off_neither_duplicates_a_row_nor_overwrites_another(serve, meadow):
    type_in(meadow, "Customer", {"Email": "x" * 128})
    bridge = serve(Systems={"default": {"MatchFields": ["PlacedAt"], **BY_EMAIL["Systems"]["default"]}})
    bridge.post("Order", [{"GUIDOrder": n, "PlacedAt": "2024-03-01T10:00:00.250Z"} for n in range(2)])

    run = bridge.deliver("Customer", customer("long", "x" * 129))

    assert (codes(bridge, run), len(meadow.rows("Order"))) == ([("1", "match_taken"), ("long", "too_long")], 1)


def test_another_systems_failed_create_holds_nothing_up_once_it_is_discarded(serve, meadow, proxy):
    crm = serve(MatchFields=["Email"], Systems={"shop": {}}, RecordPushRetryThreshold=0)
    proxy.once(lambda call: call.is_write, lambda call: asyncio.sleep(0, httpx.Response(503)))
    assert crm.deliver("Customer", customer(1, "ada@x"))["state"] == "failed"
    crm.http.delete(f"{crm.entity('Customer')}/records", params={"key": 1})

    assert counts(crm.of("shop").deliver("Customer", customer(1, "ada@x"))) == {"created": 1}
