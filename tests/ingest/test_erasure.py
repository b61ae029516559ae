"""An erasure leaves a key's content in no table, under any spelling, and takes nothing else with it."""

import pytest

from tests.lab.bridge import counts

pytestmark = pytest.mark.usefixtures("either_database", "lab")
LINES = {"default": {"Entities": {"OrderLine": {"KeyFields": ["order", "line"]}}}}
SPELLINGS = ['{"order": 7, "line": 1}', '{"line":"1","order":7.0}']
CUSTOMERS = {
    "Entity": "Customer",
    "Where": {"Record.type": ["customer", "gone"]},
    "DeleteWhen": {"Record.type": "gone"},
    "Version": "{~D:Record.v~}",
    "GUIDTemplate": "c{~D:Record.id~}",
    "Mappings": {"Name": "{~D:Record.name~}"},
}
ORDERS = {**CUSTOMERS, "Entity": "Order", "Where": {"Record.type": "order"}, "Mappings": {}}


def failing_hook(headers, event):
    raise ValueError(event["name"])


def erase(bridge, entity, key):
    response = bridge.http.delete(f"{bridge.entity(entity)}/history", params={"key": key})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("options", [{}, {"MaxDeleteFraction": 0}], ids=["pending", "held"])
def test_a_buffered_delete_loses_its_content_and_is_still_sent(serve, either_database, meadow, options):
    bridge = serve(**options)
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "private"})
    bridge.post("Customer", {"GUIDCustomer": 1, "Name": "private", "Deleted": True})
    if options:
        assert counts(bridge.run()) == {"waiting": 1}

    assert erase(bridge, "Customer", 1)["buffered"] == 0

    assert ("private" in bridge.stored_text(), bridge.buffer("Customer")[0]["held"]) == (False, bool(options))
    assert counts(bridge.run(allow_deletes=True)) == {"deleted": 1}
    assert [row["Deleted"] for row in meadow.rows("Customer")] == [1]


def test_a_delete_keeps_the_value_by_which_it_finds_its_row(serve, lab):
    lab.sql("INSERT INTO Customer (GUIDCustomer, Email) VALUES ('typed-in', 'ada@example.com')")
    bridge = serve(MatchFields=["Email"])
    bridge.post("Customer", {"GUIDCustomer": 1, "Email": "ada@example.com", "Name": "private", "Deleted": True})

    erase(bridge, "Customer", 1)

    assert ("private" in bridge.stored_text(), counts(bridge.run())) == (False, {"deleted": 1})
    assert ("ada@" in bridge.stored_text(), lab.rows("Customer")[0]["Deleted"]) == (False, 1)


def test_a_delete_that_removes_the_row_does_not_bring_its_values_into_the_history(serve, meadow):
    bridge = serve()
    bridge.deliver("BookAuthorJoin", {"GUIDBookAuthorJoin": 1, "IDBook": 987654321})
    bridge.post("BookAuthorJoin", {"GUIDBookAuthorJoin": 1, "Deleted": True})
    erase(bridge, "BookAuthorJoin", 1)

    assert (counts(bridge.run()), meadow.rows("BookAuthorJoin")) == ({"deleted": 1}, [])
    assert "987654321" not in bridge.stored_text()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_route_takes_any_spelling_of_a_composite_key(serve, meadow, spelling):
    bridge, key = serve(Systems=LINES), {"key": spelling}
    path, line = bridge.entity("OrderLine"), {"order": 7, "line": 1, "Quantity": 987654321}
    bridge.deliver("OrderLine", [line, line | {"line": 2, "Quantity": 2}])
    bridge.post("OrderLine", line)

    routes = ("records", "problem-groups", "guid-map", "history")
    assert [len(bridge.items(f"{path}/{route}", **key)) for route in routes] == [1] * 4
    assert bridge.http.delete(f"{path}/records", params=key).json()["discarded"] == 1
    assert (erase(bridge, "OrderLine", spelling)["records"], "987654321" in bridge.stored_text()) == (1, False)
    assert bridge.http.delete(f"{path}/guid-map", params=key).json() == {"forgotten": 1}
    assert list(bridge.guid_map("OrderLine")) == ['{"line":2,"order":7}']


def test_a_text_that_cannot_be_a_key_is_refused(serve):
    bridge = serve(Systems=LINES)
    response = bridge.http.delete(f"{bridge.entity('OrderLine')}/history", params={"key": '{"order": 7}'})
    assert (response.status_code, "line is missing" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("spelling", ["1", "_GUID:INTG-DEF-E-Customer-1"])
def test_a_row_that_was_posted_to_by_key_and_by_guid_is_erased_by_either(serve, meadow, spelling):
    bridge = serve()
    bridge.deliver("Customer", {"_GUIDCustomer": "INTG-DEF-E-Customer-1", "Email": "private"})
    bridge.deliver("Customer", [{"GUIDCustomer": 1, "Name": "private"}, {"GUIDCustomer": 2, "Name": "public"}])

    erase(bridge, "Customer", spelling)

    assert ("private" in bridge.stored_text(), bridge.find("Customer", 2)["kept"]["Name"]) == (False, "public")


@pytest.mark.parametrize("erased_first", [True, False])
def test_an_old_post_that_comes_again_after_the_delete_stores_nothing(serve, either_database, meadow, erased_first):
    bridge, old = serve(VersionField="v"), {"GUIDCustomer": 1, "v": 1, "Name": "private"}
    bridge.deliver("Customer", old)
    steps = [
        lambda: erase(bridge, "Customer", 1),
        lambda: bridge.deliver("Customer", {"GUIDCustomer": 1, "v": 2, "Deleted": True}),
    ]
    for step in steps if erased_first else reversed(steps):
        step()

    assert (bridge.post("Customer", old)["stale"], "private" in bridge.stored_text()) == (1, False)

    bridge.deliver("Customer", {"GUIDCustomer": 1, "v": 3, "Name": "back"})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "v": 4, "Deleted": True})
    assert [write["sent"] for write in bridge.history("Customer", 1)[:2]] == [{"Deleted": True}, {"Name": "back"}]


@pytest.mark.parametrize("hook", [None, failing_hook])
def test_rejected_events_of_the_key_go_and_those_of_others_stay(serve, either_database, hook):
    bridge = serve(Events=[CUSTOMERS, ORDERS], IngestHook=hook)
    events = [
        {"type": "customer", "id": 7, "name": "private"},
        {"type": "customer", "id": 7, "v": "no version", "name": "private"},
        {"type": "customer", "id": 8, "name": "c7"},
        {"type": "order", "id": 7, "name": "public"},
    ]
    posted = bridge.http.post("/v1/systems/default/events", json=events, headers={"Idempotency-Key": "k"})
    assert len(posted.json()["rejected"]) == 4

    erased = erase(bridge, "Customer", "c7")

    assert (erased["events"], erased["events_to_check"], "private" in bridge.stored_text()) == (2, [], False)
    assert [item["event"] for item in bridge.items("/v1/systems/default/events")] == events[2:]


def test_a_rejected_delete_and_an_unreadable_event_are_left_for_the_admin(serve):
    bridge = serve(Events=[CUSTOMERS])
    for body in ('{"type": "gone", "id": 7, "v": "?"}', '{"id": 7, "cut', '{"type": "gone", "id": 8, "v": "?"}'):
        bridge.http.post("/v1/systems/default/events", content=body)
    ids = [item["id"] for item in bridge.items("/v1/systems/default/events")]

    erased = erase(bridge, "Customer", "c7")

    assert (erased["events"], erased["events_to_check"], len(ids)) == (0, ids[:2], 3)


@pytest.mark.parametrize("by_repair", [True, False])
def test_an_erased_row_follows_its_parent_to_a_new_id(serve, lab, by_repair):
    bridge, customer = serve(), {"GUIDCustomer": 1, "Name": "Ada"}
    bridge.post("Customer", customer)
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1, "Status": "private"})
    erase(bridge, "Order", 1)
    lab.sql("DELETE FROM Customer")

    run = bridge.repair() if by_repair else bridge.deliver("Customer", customer | {"Tier": "Gold"})

    assert (run["state"], [(row["IDCustomer"], row["Status"]) for row in lab.rows("Order")]) == (
        "succeeded",
        [(2, "private")],
    )
    assert ("private" in bridge.stored_text(), bridge.find("Order", 1)["kept"], bridge.reconcile()) == (False, None, [])


def test_a_repair_does_not_make_an_erased_row_again_from_its_links_alone(serve, lab):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1, "Status": "private"})
    erase(bridge, "Order", 1)
    lab.sql("DELETE FROM `Order`")

    assert ([problem["code"] for problem in bridge.problems(bridge.repair())], lab.rows("Order")) == (["not_kept"], [])


def test_a_record_that_follows_an_erasure_counts_though_a_delete_replaces_it(serve, meadow):
    bridge = serve(VersionField="v")
    bridge.deliver("Customer", {"GUIDCustomer": 1, "v": 1, "Name": "old"})
    erase(bridge, "Customer", 1)
    bridge.deliver(
        "Customer", [{"GUIDCustomer": 1, "v": 2, "Name": "new"}, {"GUIDCustomer": 1, "v": 3, "Deleted": True}]
    )

    bridge.deliver("Customer", {"GUIDCustomer": 1, "v": 4})

    assert [(row["Name"], row["Deleted"]) for row in meadow.rows("Customer")] == [("new", 0)]


def test_a_soft_delete_that_follows_an_erasure_can_be_reverted(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "private"})
    erase(bridge, "Customer", 1)

    run = bridge.revert(bridge.deliver("Customer", {"GUIDCustomer": 1, "Deleted": True}))

    assert (counts(run), meadow.rows("Customer")[0]["Deleted"], "private" in bridge.stored_text()) == (
        {"updated": 1},
        0,
        False,
    )
