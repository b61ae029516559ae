"""Each recipe of the manual, with its events shuffled and sent twice, and with runs here and there."""

import json
import random
import shlex
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.ingest.events.senders import by_github, by_hubspot, by_shopify, by_stripe, recipe, send, table
from tests.lab.bridge import COMMAND, command, environment

pytestmark = pytest.mark.slow


@pytest.fixture(params=range(2))
def chance(request):
    return random.Random(request.param)


def served(serve, title):
    config = recipe(title)
    ((name, system),) = config["Systems"].items()
    del system["AutoRun"]
    return serve(**config).of(name), system.get("WebhookSecret")


def deliver_shuffled(bridge, chance, requests):
    for body, headers in chance.sample(requests * 2, 2 * len(requests)):
        reply = send(bridge, body, headers)
        assert (reply["rejected"], reply["warnings"]) == ([], [])
        if chance.random() < 0.3:
            bridge.run()
    run = bridge.run()
    assert run["state"] == "succeeded", bridge.problems(run)


def test_shopify(serve, meadow, chance):
    bridge, secret = served(serve, "Shopify orders")
    ada = {"id": 7 * 10**15 + 1, "first_name": "Ada", "last_name": "Lee", "email": "ada@example.com"}

    def order(number, hour, status, customer, lines):
        return {
            "id": number,
            "created_at": "2024-03-01T08:00:00-05:00",
            "updated_at": f"2024-03-01T{hour:02}:00:00-05:00",
            "financial_status": status,
            "total_price": "999.00",
            "current_total_price": f"{10 * sum(lines.values())}.50",
            "customer": customer,
            "line_items": [
                {"id": line, "quantity": 9, "current_quantity": quantity} for line, quantity in lines.items()
            ],
        }

    events = [
        ("orders/create", order(1, 8, "pending", ada, {11: 1, 12: 2})),
        ("orders/updated", order(1, 9, "authorized", ada, {11: 1, 13: 5})),
        ("orders/updated", order(1, 10, "paid", ada | {"last_name": "Roe"}, {11: 3, 14: 1})),
        ("orders/create", order(2, 8, "paid", None, {21: 1})),
        ("orders/create", order(3, 7, "pending", ada, {31: 1, 32: 1})),
        ("orders/delete", {"id": 3}),
        ("orders/delete", order(2, 8, "paid", None, {21: 1})),  # Someone has sent a body again under another topic.
        ("products/update", {"id": 1, "title": "Not an order"}),
    ]
    bodies = [(json.dumps(body), topic) for topic, body in events]

    deliver_shuffled(
        bridge,
        chance,
        [
            (body, by_shopify(secret, body, str(n)) | {"X-Shopify-Topic": topic})
            for n, (body, topic) in enumerate(bodies)
        ],
    )

    placed = datetime.fromisoformat("2024-03-01 13:00")
    assert table(meadow, "Customer", "Name", "Email") == {str(ada["id"]): ("Ada Roe", "ada@example.com")}
    assert table(meadow, "Order", "IDCustomer", "Status", "Total", "PlacedAt") == {
        "1": (str(ada["id"]), "paid", Decimal("40.50"), placed),
        "2": (None, "paid", Decimal("10.50"), placed),
    }
    assert table(meadow, "OrderLine", "IDOrder", "Quantity") == {"11": ("1", 3), "14": ("1", 1), "21": ("2", 1)}


def test_stripe(serve, meadow, chance):
    bridge, secret = served(serve, "Stripe customers and invoices")
    customer = {"object": "customer", "id": "cus_A", "name": "Ada", "email": None}
    invoice = {"object": "invoice", "id": "in_1", "customer": "cus_A", "total": 12950, "created": 1709287200}
    events = [
        ("customer.created", customer),
        ("customer.updated", customer | {"email": "ada@example.com"}),
        ("customer.created", customer | {"id": "cus_B"}),
        ("customer.deleted", customer | {"id": "cus_B"}),
        ("invoice.created", invoice | {"status": "draft", "total": 0}),
        ("invoice.paid", invoice | {"status": "paid"}),
        ("invoice.created", invoice | {"id": "in_2", "status": "draft"}),
        ("invoice.deleted", invoice | {"id": "in_2", "status": "draft"}),
        ("invoice.upcoming", invoice | {"id": None, "status": "draft"}),
        ("charge.succeeded", {"object": "charge", "id": "ch_1"}),
    ]
    bodies = [
        json.dumps({"id": f"evt_{n}", "type": kind, "created": 1709287200, "data": {"object": subject}}, indent=2)
        for n, (kind, subject) in enumerate(events)
    ]

    deliver_shuffled(bridge, chance, [(body, by_stripe(secret, body)) for body in bodies])

    assert table(meadow, "Customer", "Name", "Email") == {"cus_A": ("Ada", "ada@example.com")}
    assert table(meadow, "Order", "IDCustomer", "Status", "Total", "PlacedAt") == {
        "in_1": ("cus_A", "paid", Decimal("129.50"), datetime.fromisoformat("2024-03-01 10:00"))
    }


def test_debezium(serve, meadow, chance):
    bridge, _ = served(serve, "Debezium change events")
    changes = [
        ("customers", "r", None, {"id": 1, "name": "Ada", "email": "a@example.com"}),
        ("customers", "u", None, {"id": 1, "name": "Ada Lee", "email": None}),
        ("customers", "c", None, {"id": 2, "name": "Bob", "email": "b@example.com"}),
        ("customers", "d", {"id": 2}, None),
        ("customers", "d", {"id": 3}, None),
        ("customers", "c", None, {"id": 3, "name": "Cy again", "email": "c@example.com"}),
        ("suppliers", "c", None, {"id": 1, "name": "Not a customer"}),
        ("archive.customers", "u", None, {"id": 1, "name": "Of another schema", "email": None}),
        ("orders", "r", None, {"id": 1, "customer_id": 1, "total": "12.50", "placed_at": 1709287200_000000}),
    ]

    def source(name, lsn):
        schema, _, table_name = name.rpartition(".")
        return {"schema": schema or "public", "table": table_name, "lsn": lsn}

    events = [
        {
            "schema": {},
            "payload": {
                "before": before,
                "after": after,
                "op": op,
                "source": source(name, None if op == "r" else 95 + n),
            },
        }
        for n, (name, op, before, after) in enumerate(changes)
    ]

    deliver_shuffled(bridge, chance, [(body, {}) for body in (*events, "null", "", {"schema": None, "payload": None})])

    assert table(meadow, "Customer", "Name", "Email") == {"1": ("Ada Lee", ""), "3": ("Cy again", "c@example.com")}
    assert table(meadow, "Order", "Total", "PlacedAt") == {
        "1": (Decimal("12.50"), datetime.fromisoformat("2024-03-01 10:00"))
    }


def test_hubspot(serve, meadow, chance):
    bridge, secret = served(serve, "HubSpot contacts")
    changes = [
        (1, "creation", None, None),
        (1, "propertyChange", "email", "old@example.com"),
        (1, "propertyChange", "lastname", "Lee"),
        (1, "propertyChange", "email", "ada@example.com"),
        (1, "propertyChange", "phone", "555"),
        (2, "propertyChange", "lastname", "Gone"),
        (2, "deletion", None, None),
        (3, "propertyChange", "lastname", "Back"),
        (3, "deletion", None, None),
        (3, "restore", None, None),
        (3, "propertyChange", "email", "back@example.com"),
    ]
    events = [
        {"eventId": n, "objectId": contact, "subscriptionType": f"contact.{kind}", "occurredAt": 1709287200000 + n}
        | ({"propertyName": name, "propertyValue": value} if name else {})
        for n, (contact, kind, name, value) in enumerate(changes)
    ]
    chance.shuffle(events)
    bodies = [json.dumps(events[start : start + 2]) for start in range(0, len(events), 2)]
    url = "https://bridge.example.com/v1/systems/hubspot/events"

    deliver_shuffled(bridge, chance, [(body, by_hubspot(secret, body, url=url)) for body in bodies])

    assert table(meadow, "Customer", "Name", "Email") == {
        "1": ("Lee", "ada@example.com"),
        "3": ("Back", "back@example.com"),
    }


def test_hubspot_merges(serve, meadow):
    bridge, secret = served(serve, "HubSpot contacts")

    def deliver(*events):
        body = json.dumps([event | {"occurredAt": 1} for event in events])
        reply = send(bridge, body, by_hubspot(secret, body, url="https://bridge.example.com/v1/systems/hubspot/events"))
        assert (reply["rejected"], bridge.run()["state"]) == ([], "succeeded")

    change = {"subscriptionType": "contact.propertyChange", "propertyName": "lastname"}
    deliver(*(change | {"objectId": n, "propertyValue": f"Name {n}"} for n in (1, 2, 3, 4)))
    merge = {"subscriptionType": "contact.merge", "objectId": 1, "primaryObjectId": 1}
    deliver(merge | {"mergedObjectIds": [2]})
    deliver(merge | {"mergedObjectIds": [3], "newObjectId": 9})

    assert table(meadow, "Customer", "Name") == {"1": ("Name 1",), "4": ("Name 4",)}
    assert [entry["key"] for entry in bridge.items(f"{bridge.entity('Customer')}/guid-map", key=9)] == ["9"]


def test_github(serve, meadow):
    bridge, secret = served(serve, "GitHub sponsors")
    sponsorship = {"sponsor": {"id": 2, "login": "mona"}, "tier": {"name": "$5 a month"}}
    for n, (kind, action) in enumerate([("ping", None), ("sponsorship", "created"), ("sponsorship", "cancelled")]):
        body = urlencode({"payload": json.dumps({"action": action, "sponsorship": sponsorship})})
        headers = {"X-GitHub-Event": kind, "Content-Type": "application/x-www-form-urlencoded"}
        assert send(bridge, body, by_github(secret, body, str(n)) | headers)["rejected"] == []
    bridge.run()
    assert table(meadow, "Customer", "Name", "Notes", "Active") == {"2": ("mona", "$5 a month", 0)}


@pytest.mark.parametrize("through_server", [False, True])
def test_a_taps_state_versions_and_batches(configure, serve, meadow, tmp_path, through_server):
    config = recipe("A Singer tap")
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**config)))
    arguments = ["--system", "tap", "-m", "customers", "-m", "orders"]
    arguments += ["--server", serve(**config).address] if through_server else []

    def pushed(version, customers, orders, *last, bookmark=None):
        messages = [{"type": "STATE", "value": {"bookmarks": {"public-customers": bookmark or {}}}}]
        for stream, records in (("customers", customers), ("orders", orders)):
            common = {"name": "N", "email": "", "customer_id": 1, "total": 1, "updated_at": version}
            messages += [
                {"type": "RECORD", "stream": stream, "version": version, "record": common | it} for it in records
            ]
        messages += [{"type": "ACTIVATE_VERSION", "stream": "customers", "version": version}, *last]
        (tmp_path / "tap.jsonl").write_text("\n".join(map(json.dumps, messages)))
        result = command("push", "tap.jsonl", *arguments, cwd=tmp_path)
        return result, [sorted(table(meadow, entity)) for entity in ("Customer", "Order")]

    first, _ = pushed(
        1, [{"id": n} for n in (1, 2, 3)], [{"id": n} for n in (1, 2)], {"type": "STATE", "value": {"at": 1}}
    )
    assert first.stdout == '{"at":1}\n'
    assert pushed(2, [{"id": 3}], [], bookmark={"xmin": 7})[1] == [["1", "2", "3"], ["1", "2"]]
    assert pushed(3, [{"id": 1}, {"id": 3}], [{"id": 2, "_sdc_deleted_at": "2024"}])[1] == [["1", "3"], ["1"]]
    refused, _ = pushed(4, [], [], {"type": "BATCH", "stream": "orders", "manifest": []})
    assert (refused.returncode, refused.stdout) == (1, "") and "batch_config" in refused.stderr


def test_a_singer_tap_piped_into_push(configure, meadow, tmp_path):
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**recipe("A Singer tap"))))
    arguments = shlex.split(recipe("A Singer tap", "sh").partition("| meadow-bridge ")[2])
    days = [{"updated_at": f"2024-03-0{day}T00:00:00Z"} for day in (1, 2)]
    customers = [
        {"id": 1, "name": "Ada Lee", "email": "ada@example.com", **days[1]},
        {"id": 1, "name": "Ada", "email": None, **days[0]},
        {"id": 2, "name": "Bob", "email": None, "_sdc_deleted_at": "2024-03-02T00:00:00Z", **days[1]},
        {"id": 2, "name": "Bob", "email": None, **days[0]},
    ]
    orders = [{"id": 1, "customer_id": 1, "total": 12.5, **days[0]}]

    def piped(**streams):
        (tmp_path / "shop.json").write_text(json.dumps({"products": [{"id": 1, "name": "Not a customer"}], **streams}))
        tap = subprocess.run(
            [sys.executable, Path(__file__).with_name("tap.py")], cwd=tmp_path, capture_output=True, check=True
        )
        return subprocess.run(
            [*COMMAND, *arguments], input=tap.stdout, cwd=tmp_path, env=environment(), capture_output=True
        )

    pushes = [piped(customers=sent, orders=orders if sent else []) for sent in (customers, customers[::-1], [])]

    assert [(push.returncode, b"warning" in push.stderr) for push in pushes] == [(0, False)] * 3, pushes
    assert table(meadow, "Customer", "Name", "Email") == {"1": ("Ada Lee", "ada@example.com")}
    assert table(meadow, "Order", "IDCustomer", "Total") == {"1": ("1", Decimal("12.50"))}


@pytest.mark.parametrize("through_server", [False, True])
def test_three_nights_of_exports(configure, serve, meadow, tmp_path, through_server):
    config = recipe("Load a nightly export") | {"Meadow": {}}
    arguments = shlex.split(recipe("Push each night", "sh"))[1:]
    arguments += ["--server", serve(**config).address] if through_server else []
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**config)))

    def night(customers, orders, *flags):
        lines = [f"{n},Name {n},{n}@example.com\n" for n in customers]
        (tmp_path / "customers.csv").write_text("".join(["Customer No,Name,Email\n", *lines]))
        (tmp_path / "orders.csv").write_text(
            "".join(["Order No,Customer No,Total\n", *(f"{n},1,{n}\n" for n in orders)])
        )
        pushed = command(*arguments, *flags, cwd=tmp_path)
        tables = (sorted(map(int, table(meadow, entity))) for entity in ("Customer", "Order"))
        return (pushed.returncode, *tables), pushed.stdout + pushed.stderr

    def numbers(last):
        return list(range(1, last + 1))

    assert night(numbers(100), numbers(9))[0] == (0, numbers(100), numbers(9))
    outcome, printed = night(numbers(98), numbers(8), "--dry-run")
    assert outcome == (0, numbers(100), numbers(9))
    assert printed.count("would remove") == 3 and "would remove Order 9\n" in printed
    assert night(numbers(98), numbers(8))[0] == (0, numbers(98), numbers(8))
    outcome, printed = night(numbers(30), numbers(8))
    assert outcome == (1, numbers(98), numbers(8)) and "deletes_held (68)" in printed
    outcome, printed = night(numbers(90), [])
    assert outcome == (1, numbers(98), numbers(8)) and "orders.csv has no rows" in printed
    assert night(numbers(95), numbers(8), "--expect", 104)[0] == (1, numbers(98), numbers(8))
    assert night(numbers(95), numbers(8), "--expect", 103)[0] == (0, numbers(95), numbers(8))
