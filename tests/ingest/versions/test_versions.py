"""Any order and any repetition of the same events ends in the same live rows."""

import random

import pytest

from tests.ingest.events.senders import send, table, tally
from tests.lab.bridge import counts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database")]

VERSION = {"Version": "{~D:Record.v~}"}
LINES = {
    "Entity": "OrderLine",
    "Where": {"Record.type": ["order", "order gone"]},
    "DeleteWhen": {"Record.type": "order gone"},
    "Each": "Record.lines",
    "Within": "GUIDOrder",
    "OmitMissing": True,
    "GUIDTemplate": "{~D:Item.id~}",
    "Mappings": {"GUIDOrder": "{~D:Record.id~}", "Quantity": "{~D:Item.n~}"},
}
# The table of joins has no Deleted column, so a row that comes back is made anew.
JOINS = LINES | {
    "Entity": "BookAuthorJoin",
    "Within": "GUIDBook",
    "Mappings": {"GUIDBook": "{~D:Record.id~}", "GUIDAuthor": "{~D:Item.n~}"},
}
CUSTOMERS = {
    "Entity": "Customer",
    "Where": {"Record.type": ["customer", "customer gone"]},
    "DeleteWhen": {"Record.type": "customer gone"},
    "OmitMissing": True,
    "GUIDTemplate": "{~D:Record.id~}",
    "Mappings": {name: f"{{~D:Record.{name}~}}" for name in ("Name", "Email", "Tier")},
}
BY_FIELD = {"Systems": {"default": {"Entities": {"Customer": {"VersionField": "meta.at"}}}}}


def customer(day, **fields):
    return {"GUIDCustomer": "c", "meta": {"at": f"2024-03-{day:02}T00:00:00Z"}, **fields}


def order(key, version, *lines):
    return {"type": "order", "id": key, "v": version, "lines": [{"id": line, "n": version} for line in lines]}


def made_up_events(chance):
    events = []
    for version in range(1, 61):
        if chance.random() < 0.5:
            fields = {name: f"{name}{version}" for name in ("Name", "Email", "Tier") if chance.random() < 0.4}
            kind = "customer gone" if chance.random() < 0.25 else "customer"
            events.append({"type": kind, "id": f"c{chance.randrange(5)}", "v": version, **fields})
        elif chance.random() < 0.15:
            events.append({"type": "order gone", "id": chance.randrange(4), "v": version})
        else:  # Lines move between orders.
            lines = [
                {"id": f"l{n}"} | ({"n": chance.randrange(1, 9)} if chance.random() < 0.5 else {}) for n in range(12)
            ]
            events.append(
                {
                    "type": "order",
                    "id": chance.randrange(4),
                    "v": version,
                    "lines": chance.sample(lines, chance.randrange(5)),
                }
            )
    return events


def applied_in_order(events):
    customers, lines, gone = {}, {}, set()
    for event in events:
        if event["type"] == "customer gone":
            gone.add(event["id"])
        elif event["type"] == "customer":
            customers[event["id"]] = customers.get(event["id"], {}) | event
            gone.discard(event["id"])
        else:
            gone |= {key for key, line in lines.items() if line["order"] == event["id"]}
            for line in event.get("lines", ()):
                lines[line["id"]] = lines.get(line["id"], {}) | line | {"order": event["id"]}
                gone.discard(line["id"])
    return (
        {
            key: tuple(fields.get(name, "") for name in ("Name", "Email", "Tier"))
            for key, fields in customers.items()
            if key not in gone
        },
        {key: (str(line["order"]), line.get("n", 0)) for key, line in lines.items() if key not in gone},
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_order_and_repetition_with_or_without_runs_ends_as_the_events_in_order_do(serve, meadow, seed):
    chance, bridge = random.Random(seed), serve(Events=[mapping | VERSION for mapping in (CUSTOMERS, LINES, JOINS)])
    for entity, keys in [("Order", range(4)), ("Book", range(4)), ("Author", range(1, 9))]:
        bridge.post(entity, [{f"GUID{entity}": key} for key in keys])
    events = made_up_events(chance)
    left = [event for event in events for _ in range(chance.randint(1, 2))]
    chance.shuffle(left)

    while left:
        assert send(bridge, [left.pop() for _ in range(min(len(left), chance.randint(1, 4)))])["rejected"] == []
        if chance.random() < seed % 3 * 0.2:
            run = bridge.start()
            if chance.random() < 0.5:  # Otherwise the next events arrive while it runs.
                bridge.wait(run)

    assert bridge.run()["state"] == bridge.run()["state"] == "succeeded"
    customers, lines = applied_in_order(events)
    assert table(meadow, "Customer", "Name", "Email", "Tier") == customers
    assert table(meadow, "OrderLine", "IDOrder", "Quantity") == lines
    joins = {key: (book, str(author) if author else None) for key, (book, author) in lines.items()}
    assert table(meadow, "BookAuthorJoin", "IDBook", "IDAuthor") == joins


def test_field_by_field_the_highest_version_wins_and_among_equals_the_last(serve, meadow):
    bridge = serve(**BY_FIELD)
    run = bridge.deliver("Customer", customer(5, Name="new"))
    assert bridge.problems(run) == []

    assert tally(bridge.post("Customer", [customer(4, Name="old"), customer(4, Deleted=True)])) == {"stale": 2}
    assert bridge.buffer("Customer") == []
    assert tally(bridge.post("Customer", customer(4, Name="old", Tier="only"))) == {"accepted": 1}
    bridge.deliver(
        "Customer", [customer(5, Email="first"), customer(5, Email="last") | {"meta": {"at": "2024-03-05T01:00+01:00"}}]
    )

    assert table(meadow, "Customer", "Name", "Tier", "Email") == {"c": ("new", "only", "last")}


@pytest.mark.parametrize("version", [None, "", "soon", True, [1], 17])
def test_a_missing_or_unusable_version_or_one_of_another_kind_is_refused(serve, version):
    bridge = serve(**BY_FIELD)
    bridge.post("Customer", customer(1, Name="a"))

    reply = bridge.http.post(
        f"{bridge.entity('Customer')}/records", json=customer(2, Name="b") | {"meta": {"at": version}}
    )

    assert (reply.status_code, reply.json()["rejected"][0]["code"]) == (422, "invalid_version")
    assert bridge.buffer("Customer")[0]["record"]["Name"] == "a"


@pytest.mark.parametrize("way", ["discard", "revert", "forget"])
def test_a_version_that_was_far_too_high_can_be_taken_back(serve, meadow, way):
    bridge = serve(**BY_FIELD)
    bridge.deliver("Customer", customer(2, Name="second"))
    bridge.post("Customer", customer(30, Name="nonsense"))

    if way == "discard":
        bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"key": "c"})
    elif way == "revert":
        assert counts(bridge.revert(bridge.run())) == {"updated": 1}
    else:
        bridge.run()
        bridge.http.delete(f"{bridge.entity('Customer')}/guid-map", params={"key": "c"})

    assert bridge.post("Customer", customer(1, Name="first"))["stale"] == (way != "forget")
    bridge.deliver("Customer", customer(3, Name="third"))
    assert table(meadow, "Customer", "Name") == {"c": ("third",)}


@pytest.mark.parametrize("keeps", [True, False])
def test_no_content_of_a_deleted_key_outlasts_an_erasure_or_keep_records_false(serve, meadow, keeps):
    bridge = serve(KeepRecords=keeps, **BY_FIELD)
    bridge.deliver("Customer", customer(1, Name="private one"))
    bridge.deliver("Customer", [customer(3, Deleted=True), customer(2, Email="private two")])

    if keeps:
        bridge.http.delete(f"{bridge.entity('Customer')}/history", params={"key": "c"})

    assert "private" not in bridge.stored_text()
    assert bridge.post("Customer", customer(2, Name="late"))["stale"] == 1


@pytest.mark.parametrize("versioned", [{}, VERSION])
def test_a_list_also_removes_children_that_came_as_plain_records(serve, meadow, versioned):
    bridge = serve(Events=[LINES | versioned])
    bridge.post("Order", [{"GUIDOrder": 1}, {"GUIDOrder": 2}])
    bridge.deliver("OrderLine", [{"GUIDOrderLine": key, "GUIDOrder": 1} for key in ("delivered", "moved")])
    bridge.post(
        "OrderLine", [{"GUIDOrderLine": "buffered", "GUIDOrder": 1}, {"GUIDOrderLine": "moved", "GUIDOrder": 2}]
    )

    assert tally(send(bridge, order(1, 1, "a", "b"))) == {"accepted": 2, "removed": 2}
    bridge.post("OrderLine", {"GUIDOrderLine": "later", "GUIDOrder": 1})
    assert tally(send(bridge, order(1, 2, "a"))) == {"accepted": 1, "removed": 2}
    bridge.run()

    assert table(meadow, "OrderLine", "IDOrder") == {"a": ("1",), "moved": ("2",)}


def test_a_row_without_the_list_or_with_a_faulty_item_removes_nothing(serve, meadow):
    bridge = serve(Mappings={"lines": LINES | VERSION}, Events=["lines"])
    bridge.post("Order", {"GUIDOrder": 1})
    send(bridge, order(1, 1, "a", "b"))

    assert tally(send(bridge, {"type": "order", "id": 1, "v": 2})) == {"ignored": 1}
    assert tally(send(bridge, order(1, 3, "a", ""))) == {"rejected": 1}
    assert tally(bridge.post("OrderLine", order(1, 4, "a", ""), mapping="lines", partial=True)) == {
        "accepted": 1,
        "rejected": 1,
    }
    bridge.run()
    assert table(meadow, "OrderLine", "Quantity") == {"a": (4,), "b": (1,)}
    assert tally(send(bridge, order(1, 5))) == {"removed": 2}


@pytest.mark.parametrize("way", ["discard", "revert"])
def test_the_version_of_a_list_is_taken_back_with_its_children(serve, meadow, way):
    bridge = serve(Events=[LINES | VERSION])
    bridge.post("Order", {"GUIDOrder": 1})
    send(bridge, order(1, 2, "a", "b"))
    bridge.run()
    send(bridge, order(1, 999, "a"))

    if way == "discard":
        bridge.http.delete(f"{bridge.entity('OrderLine')}/records?state=pending")
    else:
        bridge.revert(bridge.run())

    assert tally(send(bridge, order(1, 1, "old"))) == {"stale": 1}
    send(bridge, order(1, 3, "b", "c"))
    bridge.run()
    assert table(meadow, "OrderLine", "Quantity") == {"b": (3,), "c": (3,)}


def test_a_discarded_restore_leaves_the_late_values_of_a_deleted_key(serve, meadow):
    bridge = serve(**BY_FIELD)
    bridge.deliver("Customer", customer(1, Name="first"))
    bridge.deliver("Customer", [customer(3, Deleted=True), customer(2, Name="late")])
    bridge.post("Customer", customer(4))
    assert bridge.http.delete(f"{bridge.entity('Customer')}/records?key=c").json()["discarded"] == 1

    bridge.deliver("Customer", customer(5, Tier="gold"))

    assert table(meadow, "Customer", "Name", "Tier") == {"c": ("late", "gold")}


def test_a_date_is_refused_after_a_delete_among_numbers(serve):
    bridge = serve(Events=[CUSTOMERS | VERSION])
    send(bridge, [{"type": "customer", "id": 1, "v": 5}, {"type": "customer gone", "id": 1}])

    assert tally(send(bridge, {"type": "customer", "id": 1, "v": "2024-03-01"})) == {"rejected": 1}


def test_a_mappings_version_is_read_in_the_format_of_the_version_field(serve):
    options = {"VersionField": "Name", "Formats": {"Name": {"DateFormat": "%d/%m/%Y"}}}
    bridge = serve(Events=[CUSTOMERS | VERSION], **options)

    events = [{"type": "customer", "id": 1, "v": day} for day in ("01/03/2024", "02/01/2024")]

    assert tally(send(bridge, events)) == {"accepted": 1, "stale": 1}


def test_a_list_spares_a_child_that_another_system_made(serve, meadow):
    bridge = serve(Systems={"shop": {"MatchSystem": "default", "Events": [LINES]}})
    bridge.post("Order", {"GUIDOrder": 1})
    bridge.deliver("OrderLine", {"GUIDOrderLine": "a", "GUIDOrder": 1})
    shop = bridge.of("shop")
    shop.post("Order", {"GUIDOrder": 1})

    for event in (order(1, 1, "a"), order(1, 2)):
        send(shop, event)
        shop.run()

    assert table(meadow, "OrderLine", "Quantity") == {"a": (1,)}
