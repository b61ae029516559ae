import json

import pytest

from tests.lab.bridge import counts

pytestmark = pytest.mark.usefixtures("either_database")


def test_absent_keeps_and_null_clears(serve, meadow):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1, "Name": "A", "Email": "e", "Active": "YES"})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1, "Total": 5, "PlacedAt": "2024-03-01"})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "B"})
    assert [(row["Email"], row["Active"]) for row in meadow.rows("Customer")] == [("e", 1)]

    bridge.post("Customer", {"GUIDCustomer": 1, "Email": None, "Active": ""})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": None, "Total": "", "PlacedAt": None})

    assert [(row["Name"], row["Email"], row["Active"]) for row in meadow.rows("Customer")] == [("B", "", 0)]
    assert [(row["IDCustomer"], row["Total"], row["PlacedAt"]) for row in meadow.rows("Order")] == [(0, None, None)]


@pytest.mark.parametrize("bare", [False, True])
def test_dates_are_stored_in_utc_whatever_the_hosts_zone(launch, start_lab, bare):
    lab = start_lab(bare_schema=True) if bare else start_lab()
    dates = {"DateFields": ["PlacedAt"]} if bare else {}
    bridge = launch(variables={"TZ": "Asia/Tokyo"}, Meadow={"ServerURL": lab.url}, **dates).api
    spellings = ["2024-03-01T10:20:30+02:00", "2024-03-01T08:20:30Z", "2024-03-01 08:20:30"]

    bridge.deliver("Order", [{"GUIDOrder": n, "PlacedAt": at, "Total": "1.5"} for n, at in enumerate(spellings)])

    assert [(str(row["PlacedAt"]), str(row["Total"])) for row in lab.rows("Order")] == [
        ("2024-03-01 08:20:30", "1.50")
    ] * 3


@pytest.mark.slow
def test_an_unnamed_date_column_of_a_bare_schema_points_to_the_option(serve, start_lab):
    bridge = serve(Meadow={"ServerURL": start_lab(bare_schema=True).url})
    [problem] = bridge.problems(bridge.deliver("Order", {"GUIDOrder": 1, "PlacedAt": "2024-03-01T08:20:30Z"}))
    assert problem["field"] == "PlacedAt"
    assert "DateFields" in problem["detail"]


def test_text_is_cut_by_whole_characters(serve, meadow):
    bridge = serve()

    run = bridge.deliver("Product", {"GUIDProduct": 1, "Name": "a" * 31 + "😀b"})

    assert [row["Name"] for row in meadow.rows("Product")] == ["a" * 31 + "😀"]
    assert [(problem["severity"], problem["code"], problem["field"]) for problem in bridge.problems(run)] == [
        ("warning", "truncated", "Name")
    ]


def test_nul_and_lone_surrogates_get_a_clear_outcome(serve, meadow):
    bridge = serve()
    body = [
        {"GUIDCustomer": 1, "Name": "a\0b", "x\0": 1},
        {"GUIDCustomer": 2, "Name": "\ud800"},
        {"GUIDCustomer": "\0"},
    ]

    answer = bridge.post("Customer", body, partial=True, run=True)

    assert [(rejection["index"], rejection["code"], rejection["field"]) for rejection in answer["rejected"]] == [
        (1, "invalid_text", "Name"),
        (2, "invalid_key", "GUIDCustomer"),
    ]
    assert counts(bridge.wait(answer["run"])) == {"created": 1}
    assert [row["Name"] for row in meadow.rows("Customer")] == ["a\0b"]


def test_json_columns_hold_what_was_given(serve, lab):
    given = ['{"a":[1,{"b":null}]}', '{"n":1234567890123456789.5}', '"words"', "[1,2]", "0", "false"]
    serve().deliver(
        "Customer",
        "[" + ",".join(f'{{"GUIDCustomer": {n}, "Preferences": {text}}}' for n, text in enumerate(given)) + "]",
    )
    assert sorted(row["Preferences"] for row in lab.rows("Customer")) == sorted(given)


def test_meadows_own_columns_are_never_sent(serve, proxy):
    stamps = {"IDCustomer": 77, "CreateDate": "2001-01-01", "Deleted": False, "UpdatingIDUser": 5}
    serve().deliver("Customer", {"GUIDCustomer": 1, "Name": "A", **stamps})
    assert [json.loads(call.body) for call in proxy.writes] == [{"GUIDCustomer": "INTG-DEF-E-Customer-1", "Name": "A"}]


@pytest.mark.parametrize("threshold", [0, 1000])
def test_a_refused_record_shows_meadows_cause_and_arrives_once_it_is_gone(serve, meadow, threshold):
    bridge = serve(RecordThresholdForBulkUpsert=threshold)
    bridge.deliver("Coupon", {"GUIDCoupon": "first", "Code": "TAKEN"})

    run = bridge.deliver(
        "Coupon", [{"GUIDCoupon": key, "Code": code} for key, code in zip("abc", ("A", "TAKEN", "C"), strict=True)]
    )

    assert counts(run) == {"created": 2, "failed": 1}
    [problem] = bridge.problems(run)
    assert (problem["key"], problem["field"]) == ("b", "Code")
    assert problem["detail"] == "Meadow refused the record: Duplicate entry 'TAKEN' for key 'Code' (ER_DUP_ENTRY)."
    codes = {row["IDCoupon"]: row["Code"] for row in meadow.rows("Coupon")}
    assert {key: codes[item["id"]] for key, item in bridge.guid_map("Coupon").items()} == {
        "first": "TAKEN",
        "a": "A",
        "c": "C",
    }
    assert counts(bridge.deliver("Coupon", {"GUIDCoupon": "first", "Code": "FREED"})) in (
        {"created": 1, "updated": 1},
        {"failed": 1, "updated": 1},
    )
    bridge.run()
    assert sorted(row["Code"] for row in meadow.rows("Coupon")) == ["A", "C", "FREED", "TAKEN"]
