import csv
import json

import pytest

from tests.lab.bridge import counts
from tests.lab.causes import groups, leave_three_causes

LINK = "_Dest_IDEntity_IDShop_Via_KeyCustomer"


def exported(bridge, path, **params):
    response = bridge.http.get(path, params={"format": "csv", **params})
    return list(csv.DictReader(response.content.decode("utf-8-sig").splitlines(keepends=True)))


def test_one_group_is_retried_and_one_discarded_and_the_third_is_left(serve, lab, either_database):
    bridge = serve()
    leave_three_causes(bridge, lab)
    bridge.post("Coupon", {"GUIDCoupon": "new", "Code": "N"})
    link, percent = ("failed", "unknown_column", LINK, 5), ("failed", "invalid_value", "Percent", 4)
    assert groups(bridge, "Coupon", limit=2) == [
        link,
        percent,
        ("failed", "refused", "Code", 3),
        ("pending", None, None, 1),
    ]
    lab.sql("DELETE FROM Coupon")

    dry, run = bridge.run(code="refused", field="Code", dry_run=True), bridge.run(code="refused")
    discarded = bridge.http.delete(f"{bridge.entity('Coupon')}/records", params={"code": "invalid_value"}).json()

    assert (run["state"], counts(run), counts(dry)) == ("succeeded", {"created": 4}, {"created": 4})
    assert (discarded["discarded"], groups(bridge, "Coupon")) == (4, [link])
    assert sorted(row["Code"] for row in lab.rows("Coupon")) == ["C0", "C1", "C2", "N"]


def test_an_empty_field_selects_the_problems_without_one_and_only_beside_a_code(serve, lab, either_database):
    bridge = serve()
    leave_three_causes(bridge, lab)
    bridge.deliver("Copon", {"GUIDCopon": 1})

    assert groups(bridge, "Copon", code="unknown_entity", field="") == [("failed", "unknown_entity", None, 1)]
    assert groups(bridge, "Coupon", code="invalid_value", field="") == groups(bridge, "Copon", field="") == []
    assert bridge.http.post("/v1/systems/default/runs", json={"field": "Percent"}).status_code == 422


def test_deletes_that_a_snapshot_holds_are_one_group_before_and_after_a_run(serve, meadow, either_database):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": n} for n in range(100)])
    bridge.post("Customer", [{"GUIDCustomer": n} for n in range(20)], snapshot=True)

    assert groups(bridge, "Customer") == [("pending", "deletes_held", None, 80), ("pending", None, None, 20)]
    assert [(row["is_delete"], row["held"]) for row in bridge.buffer("Customer", code="deletes_held")] == [
        (True, True)
    ] * 80
    assert [bridge.overview("Customer")[name] for name in ("deletes", "held", "mapped")] == [80, 80, 100]
    bridge.run()
    assert groups(bridge, "Customer") == [("waiting", "deletes_held", None, 80)]
    assert counts(bridge.run(code="deletes_held", allow_deletes=True)) == {"deleted": 80}


def test_every_undelivered_record_is_in_the_exports_with_its_outcome(serve, meadow, either_database):
    bridge = serve()
    orders = [{"GUIDOrder": f"w{n}", "GUIDCustomer": "absent"} for n in range(1100)]
    run = bridge.deliver(
        "Order", [*orders, {"GUIDOrder": "bad", "Total": "x"}, {"GUIDOrder": "cut", "Status": "x" * 99}]
    )
    undelivered = {order["GUIDOrder"]: "waiting" for order in orders} | {"bad": "failed"}
    records = f"{bridge.entity('Order')}/records"

    problems = exported(bridge, f"/v1/runs/{run['id']}/problems")
    lines = bridge.http.get(records, params={"format": "ndjson", "state": "failed"}).text.splitlines()

    assert {row["key"]: row["outcome"] for row in problems} == undelivered | {"cut": "created"}
    assert {row["key"]: row["state"] for row in exported(bridge, records)} == undelivered
    assert [json.loads(line)["record"] for line in lines] == [{"GUIDOrder": "bad", "Total": "x"}]


def test_a_csv_for_a_spreadsheet_keeps_keys_as_text(serve):
    bridge, at_risk = serve(), ["007", "1234567890123456789", "1E5", "1-2", "3/4", "1.10", "MAR1", "=1+1"]
    safe = ["Zoë", "42", "a,b\nc", "C-7"]
    bridge.post("Customer", [{"GUIDCustomer": key} for key in (*at_risk, *safe)])
    bridge.post("Order", {"GUIDOrder": 1, "Notes": "x" * 40_000})
    path = f"{bridge.entity('Customer')}/records"

    keys = [row["key"] for row in exported(bridge, path, spreadsheet=True)]
    [long] = exported(bridge, f"{bridge.entity('Order')}/records", spreadsheet=True)

    assert keys == [*(f"'{key}" for key in at_risk), *safe]
    assert len(long["record"]) < 32_767 and "cut to fit" in long["record"]
    assert exported(bridge, path)[0]["key"] == "007"


@pytest.mark.parametrize(
    ("route", "params", "is_marked"),
    [
        ("records", {}, False),
        ("records", {"spreadsheet": True}, True),
        ("guid-map", {}, False),
        ("guid-map", {"spreadsheet": True}, True),
    ],
)
def test_an_export_gets_a_byte_order_mark_only_when_asked(serve, route, params, is_marked):
    bridge = serve()
    response = bridge.http.get(f"{bridge.entity('Customer')}/{route}", params={"format": "csv", **params})
    assert response.content.startswith(b"\xef\xbb\xbfkey," if is_marked else b"key,")


def test_a_waiting_record_shows_its_parents_state_only_to_those_who_may_see_it(serve, meadow):
    keys = [{"key": "all", "role": "admin"}, {"key": "own", "role": "read", "system": "default"}]
    bridge = serve(APIKeys=keys, Systems={"crm": {}}, References={"Buyer": {"Entity": "Customer", "System": "crm"}})
    bridge.http.headers["Authorization"] = "Bearer all"
    bridge.deliver("Order", {"GUIDOrder": 1, "Buyer": "ada"})
    states = [bridge.find("Order", 1)["parent_state"]]
    bridge.of("crm").post("Customer", {"GUIDCustomer": "ada"})
    states.append(bridge.buffer("Order")[0]["parent_state"])
    bridge.of("crm").run()
    states.append(bridge.find("Order", 1)["parent_state"])
    bridge.http.headers["Authorization"] = "Bearer own"

    assert [*states, bridge.find("Order", 1)["parent_state"]] == [None, "pending", "delivered", None]


def test_a_key_with_leading_zeros_is_not_taken_for_an_id_and_a_short_run_id_is_found(serve, meadow):
    bridge = serve()
    run = bridge.deliver("Customer", {"GUIDCustomer": "ada"})

    found = {text: len(bridge.items("/v1/systems/default/search", q=text)) for text in ("1", "001", "١")}

    assert found == {"1": 1, "001": 0, "١": 0}
    assert bridge.get(f"/v1/runs/{run['id'][-8:]}")["id"] == run["id"]
