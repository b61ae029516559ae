"""Signatures, and what becomes of an event."""

import json

import pytest
from pydantic import SecretStr, ValidationError

from app.api.access.signatures import Message, Sender
from app.settings import Settings
from tests.ingest.events.senders import by_github, by_hubspot, by_shopify, by_stripe, by_svix, send, table, tally

OLD, NEW, WRONG = (f"whsec_{text * 8}" for text in ("b2xk", "bmV3", "YmFk"))
SIGNERS = {"standard": by_svix, "stripe": by_stripe, "shopify": by_shopify, "github": by_github, "hubspot": by_hubspot}
CUSTOMER = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
ORDER = {"Entity": "Order", "GUIDTemplate": "{~D:Record.order~}", "Mappings": {"Status": "{~D:Headers.X-Topic~}"}}
EVENTS = "/v1/systems/default/events"
ADMIN = {"Authorization": "Bearer admin-key"}


def signed_service(serve, scheme):
    return serve(
        Events=[CUSTOMER],
        WebhookScheme=scheme,
        WebhookSecret=[NEW, OLD],
        PublicURL="https://bridge.example.com",
        APIKeys=[{"key": "admin-key", "role": "admin"}],
    )


def buffered_names(bridge):
    items = bridge.http.get(f"{bridge.entity('Customer')}/records", headers=ADMIN).json()["items"]
    return [item["record"]["Name"] for item in items]


@pytest.mark.parametrize("scheme", SIGNERS)
def test_a_signature_admits_only_its_own_body_and_a_resent_message_is_stored_once(serve, scheme):
    bridge, sign = signed_service(serve, scheme), SIGNERS[scheme]
    first, second = (f'{{"id": "{key}",  "name": "{name}"}}' for key, name in (("é", "first"), ("b", "second")))

    for headers in ({}, sign(WRONG, first), sign(NEW, second), dict.fromkeys(sign(NEW, first), b"\xe9,t=")):
        assert OLD not in str(send(bridge, first, headers, 401))
    assert buffered_names(bridge) == []
    send(bridge, first, sign(OLD, first, "one"))
    bridge.http.post(f"{bridge.entity('Customer')}/records", json={"GUIDCustomer": "é", "Name": "newer"}, headers=ADMIN)
    send(bridge, first, sign(NEW, first, "one"))
    send(bridge, second, sign(NEW, second, "two"))

    assert buffered_names(bridge) == ["newer", "second"]
    record = '{"GUIDCustomer": 1}'
    elsewhere = bridge.http.post(f"{bridge.entity('Customer')}/records", content=record, headers=sign(NEW, record, "3"))
    assert elsewhere.status_code == (202 if scheme == "standard" else 401)
    assert bridge.http.get(EVENTS, headers=sign(NEW, "")).text == ""  # It is taken for a sender's check.


@pytest.mark.parametrize("scheme", ["standard", "stripe", "hubspot"])
def test_a_signed_time_must_be_near(serve, scheme):
    bridge, body = signed_service(serve, scheme), '{"id": 1, "name": "a"}'

    for age in (400, -400):
        assert "timestamp" in send(bridge, body, SIGNERS[scheme](NEW, body, age=age), 401)["detail"]


def test_hubspot_signs_the_address_with_its_query_and_counts_its_attempts(serve):
    bridge, url = signed_service(serve, "hubspot"), f"https://bridge.example.com{EVENTS}?run=false"
    first, again = (json.dumps([{"id": 1, "attemptNumber": n}, {"attemptNumber": n}]) for n in (0, 1))

    send(bridge, first, by_hubspot(NEW, first), 401, run=False)
    for body in (first, again):
        send(bridge, body, by_hubspot(NEW, body, url=url), run=False)

    assert len(bridge.http.get(EVENTS, headers=ADMIN).json()["items"]) == 1


def test_the_example_in_githubs_documentation_verifies():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    message = Message("POST", "", {"x-hub-signature-256": signature, "x-github-delivery": "7"}, b"Hello, World!")

    assert Sender("github", [SecretStr("It's a Secret to Everybody")]).verified_id(message).startswith("7 ")


def test_an_event_that_cannot_be_mapped_is_kept_whole_and_lands_when_replayed(serve, meadow, either_database):
    bridge = serve(Events=[CUSTOMER, ORDER])
    events = [{"id": 1, "name": "a", "order": 1}, {"id": 2, "name": "b", "order_id": 2}, None, {"name": "no key"}]

    reply = send(bridge, events, {"X-Topic": "paid", "X-Api-Key": "hush", "Cookie": "hush"})

    assert tally(reply) == {"accepted": 2, "ignored": 1, "rejected": 3}
    assert [item["key"] for item in bridge.buffer("Customer")] == ["1"]
    assert 'bridge_events_total{outcome="ignored",system="default"} 1.0' in bridge.http.get("/metrics").text
    assert "hush" not in bridge.stored_text()
    bridge = serve(Events=[CUSTOMER, ORDER | {"GUIDTemplate": "{~D:Record.order_id~}"}])
    kept = bridge.items(EVENTS, limit=1)
    assert [(item["event"], item["code"]) for item in kept] == [(events[1], "missing_key"), (events[3], "missing_key")]
    replayed = bridge.http.post(f"{EVENTS}/replay?run=true").json()
    bridge.wait(replayed["run"])
    assert table(meadow, "Order", "Status") == {"1": ("paid",), "2": ("paid",)}
    assert (replayed["accepted"], {rejection["index"] for rejection in replayed["rejected"]}) == (2, {kept[1]["id"]})
    assert bridge.http.delete(EVENTS, params={"id": kept[0]["id"], "state": "rejected"}).json() == {"discarded": 0}
    assert bridge.http.delete(EVENTS).json() == {"discarded": 1}


@pytest.mark.parametrize(
    ("body", "content_type", "accepted", "kept"),
    [
        ('{"id": 1, "na', "application/json", 0, ['{"id": 1, "na']),
        (b"\xff\x00", "application/json", 0, ["\\xff\0"]),
        ("name=%FF", "application/x-www-form-urlencoded", 0, ["name=%FF"]),
        ('{"id": 1, "name": "a"}\n\n{"id": 2,\n7\n', "application/x-ndjson", 1, ['{"id": 2,', 7]),
        ('{"id": 1, "name": "\\ud800"}', "application/json", 0, ['{"id": 1, "name": "\\ud800"}']),
    ],
)
def test_what_cannot_be_read_is_kept_too(serve, body, content_type, accepted, kept):
    bridge = serve(Events=[CUSTOMER])

    assert send(bridge, body, {"Content-Type": content_type})["accepted"] == accepted

    assert len(bridge.http.post(f"{EVENTS}/replay").json()["rejected"]) == len(kept)
    assert [item["event"] for item in bridge.items(EVENTS)] == kept


def test_a_fault_that_shows_only_when_storing_rejects_just_its_event(serve):
    bridge = serve(Events=[CUSTOMER | {"Version": "{~D:Record.v~}"}], Limits={"RejectedEvents": 1})
    events = [{"id": 1, "name": "a", "v": 1}, {"id": 1, "name": "b", "v": "2024-03-01"}, {"id": 2, "name": "c", "v": 1}]

    assert tally(send(bridge, events)) == {"accepted": 2, "rejected": 1}

    assert send(bridge, {"name": "no key"}, status=429)["code"] == "buffer_full"
    assert buffered_names(bridge) == ["a", "c"]


def test_a_hook_gives_any_number_of_rows_and_its_error_keeps_the_event(serve):
    def hook(headers, event):
        return ({"id": n, "name": headers["x-name"]} for n in range(event["count"]))

    bridge = serve(Events=[CUSTOMER], IngestHook=hook)

    reply = send(bridge, [{"count": 2}, {"count": 0}, {}], {"X-Name": "n"})

    assert (tally(reply), reply["rejected"][0]["code"]) == ({"accepted": 2, "ignored": 1, "rejected": 1}, "hook_error")
    assert buffered_names(bridge) == ["n", "n"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wanted", "value", "holds"),
    [
        (1, "1", True),
        ("true", True, True),
        ("a", "A", False),
        (["a", "b"], "b", True),
        (None, "", True),
        (None, [], True),
        (None, 0, False),
        ({"Not": None}, None, False),
        ({"Not": ["a", "b"]}, "c", True),
    ],
)
def test_where_compares_as_text(serve, wanted, value, holds):
    bridge = serve(Mappings={"m": CUSTOMER | {"Where": {"Record.a.b": wanted}}})

    reply = bridge.post("Customer", {"id": 1, "name": "n", "a": {"b": value}}, mapping="m")

    assert (reply["accepted"], reply["ignored"]) == (holds, not holds)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"Events": ["absent"]}, "no mapping 'absent'"),
        ({"Events": [{"Entity": "Customer"}]}, "needs Entity, GUIDTemplate"),
        ({"Events": [CUSTOMER | {"Where": {"type": "a"}}]}, "must start with Record"),
        ({"Events": [CUSTOMER | {"Where": {"Record.n": {"Above": 1}}}]}, "takes a value"),
        ({"Events": [CUSTOMER | {"deleteWhen": {"Record.n": 1}}]}, "Did you mean DeleteWhen"),
        ({"Events": [CUSTOMER | {"DeleteIf": {"Record.n": 1}}]}, "Did you mean DeleteWhen"),
        ({"Events": [CUSTOMER | {"version": "{~D:Record.v~}"}]}, "Did you mean Version"),
        ({"Events": [CUSTOMER | {"Solver": []}]}, "Did you mean Solvers"),
        ({"Events": [CUSTOMER | {"Version": "Record.updated_at"}]}, "Did you mean {~D:Record.updated_at~}"),
        ({"Events": [CUSTOMER | {"Version": "Headers.x-at"}]}, "Version is a template"),
        ({"Events": [CUSTOMER | {"Within": "Name"}]}, "Within goes with Each"),
        ({"WebhookScheme": "github"}, "needs a WebhookSecret"),
        ({"WebhookSecret": ["not base64!"]}, "WebhookScheme names another"),
    ],
)
def test_a_wrong_setting_names_itself(config, message):
    with pytest.raises(ValidationError, match=message):
        Settings.model_validate({"Systems": {"shop": config}})


@pytest.mark.parametrize(
    ("second", "code"),
    [
        (ORDER | {"Mappings": {"GUIDCustomer": "{~D:Record.name.id~}"}}, "unexpected_shape"),
        (ORDER | {"Each": "Record.data.lines", "Within": "Status"}, "no_items"),
    ],
)
def test_an_event_of_another_shape_than_the_mapping_reads_is_told_on_the_run(serve, meadow, second, code):
    bridge = serve(Events=[CUSTOMER, second])

    send(bridge, {"id": 1, "name": "a", "order": 1, "data": {"items": []}}, {"X-Topic": "paid"})

    assert code in [problem["code"] for problem in bridge.problems(bridge.run())]
