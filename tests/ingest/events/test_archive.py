"""Every event is kept, and a replay overwrites nothing that is newer."""

import json
from datetime import UTC, datetime
from urllib.parse import quote_plus, urlencode

import pytest

from tests.ingest.events.senders import by_stripe, send, table, tally
from tests.lab.processes import eventually

EVENTS = "/v1/systems/default/events"
DAY = 24 * 60 * 60
CUSTOMER = {
    "Entity": "Customer",
    "Where": {"Record.type": ["customer", "gone"]},
    "DeleteWhen": {"Record.type": "gone"},
    "GUIDTemplate": "{~D:Record.id~}",
    "Mappings": {"Name": "{~D:Record.name~}"},
}
WITH_TIER = CUSTOMER | {"Mappings": CUSTOMER["Mappings"] | {"Tier": "{~D:Record.tier~}"}}
MISSPELT = CUSTOMER | {"Where": {"Record.type": "custmer"}}
LINES = {
    "Entity": "OrderLine",
    "Each": "Record.lines.data",
    "Within": "GUIDOrder",
    "GUIDTemplate": "{~D:Item~}",
    "Mappings": {"GUIDOrder": "{~D:Record.id~}"},
}


def customer(key, name="Ada", **more):
    return {"type": "customer", "id": key, "name": name, "tier": "gold", **more}


def listed(bridge, **filters):
    return bridge.get(EVENTS, **filters)["items"]


def replay(bridge, **filters):
    reply = bridge.http.post(f"{EVENTS}/replay", params={"state": "all"} | filters)
    assert reply.status_code == 202, reply.text
    return reply.json()


def test_events_are_listed_by_state_key_time_and_text_and_writes_name_theirs(serve, meadow, either_database, clock):
    bridge = serve(Events=[CUSTOMER], APIKeys=[{"key": "k", "role": "admin", "name": "nightly"}])
    bridge.http.headers["Authorization"] = "Bearer k"
    send(bridge, [customer(1), {"type": "other", "note": "100% Zoë"}, customer("")], {"X-Request-ID": "first"})
    clock.advance(60)
    between = datetime.fromtimestamp(clock(), UTC).isoformat()
    send(bridge, customer(1, "Ada Lee"), {"X-Request-ID": "second"})
    run = bridge.run()

    def ids(**filters):
        return [event["id"] for event in listed(bridge, **filters)]

    assert [(event["state"], event["keys"]) for event in listed(bridge, state="all", limit=3)] == [
        ("mapped", [{"entity": "Customer", "key": "1"}]),
        ("ignored", []),
        ("rejected", []),
    ]
    assert (ids(), ids(state="mapped"), ids(key="1", order="newest"), ids(id=2)) == ([3], [1, 4], [4, 1], [2])
    assert (ids(state="all", since=between), ids(state="mapped", until=between), ids(state="all", text="0% zoë")) == (
        [4],
        [1],
        [2],
    )
    (write,) = bridge.items(f"{bridge.entity('Customer')}/history")
    assert (write["events"], write["request_id"], run["actor"]) == ([1, 4], "second", "nightly")


def test_a_replay_fills_a_new_column_and_overwrites_no_newer_post(serve, meadow, either_database):
    bridge = serve(Events=[CUSTOMER])
    send(bridge, [customer(1), customer(2), customer(3), customer(4, "Old"), {"type": "gone", "id": 5}])
    send(bridge, customer(4, "New", tier="silver"))
    bridge.deliver(
        "Customer", [{"GUIDCustomer": 2, "Name": "Newer"}, {"GUIDCustomer": 3, "Deleted": True}, {"GUIDCustomer": 5}]
    )
    bridge, before = serve(Events=[WITH_TIER]), meadow.rows("Customer")

    dry = replay(bridge, dry_run=True)
    assert (dry["run"]["counts"]["updated"], meadow.rows("Customer"), bridge.buffer("Customer")) == (3, before, [])
    assert tally(replay(bridge)) == tally(dry) == {"accepted": 4, "stale": 2}
    replay(bridge, id=4)
    bridge.run()

    assert table(meadow, "Customer", "Name", "Tier") == {
        "1": ("Ada", "gold"),
        "2": ("Newer", "gold"),
        "4": ("New", "silver"),
        "5": ("", ""),
    }


def test_among_versions_the_higher_wins_and_among_equals_the_later_post(serve, meadow):
    versioned = {"Version": "{~D:Record.v~}"}
    send(serve(Events=[MISSPELT | versioned]), [customer(1, "Higher", v=2), customer(2, "Earlier", v=1)])
    bridge = serve(Events=[CUSTOMER | versioned])
    send(bridge, [customer(1, "Lower", v=1), customer(2, "Later", v=1)])
    replay(bridge, state="ignored")
    bridge.run()
    assert table(meadow, "Customer", "Name") == {"1": ("Higher",), "2": ("Later",)}


def test_an_old_list_neither_removes_nor_adds_children_and_a_cut_one_removes_none(serve, meadow):
    send(serve(Events=[LINES | {"Where": {"Record.id": 0}}]), {"id": 1, "lines": {"data": ["a", "old"]}})
    bridge = serve(Events=[LINES])
    bridge.post("Order", [{"GUIDOrder": 1}])
    send(bridge, {"id": 1, "lines": {"data": ["a", "new"], "has_more": False}})
    assert tally(replay(bridge, state="ignored")) == {"stale": 3}
    assert tally(send(bridge, {"id": 1, "lines": {"data": ["a"], "has_more": True}})) == {"accepted": 1}
    bridge.run()
    assert sorted(table(meadow, "OrderLine")) == ["a", "new"]


@pytest.mark.parametrize("options", [{}, {"EventDays": 0}, {"KeepRecords": False}])
def test_a_replay_under_a_wrong_where_destroys_no_event(serve, meadow, clock, options):
    bridge = serve(Events=[CUSTOMER | {"GUIDTemplate": "{~D:Record.ib~}"}], **options)
    send(bridge, [customer(1), customer(2, "Old"), {"type": "other"}])
    assert len(listed(bridge, state="all")) == (2 if options else 3)
    bridge.post("Customer", [{"GUIDCustomer": 2, "Name": "Newer"}])
    clock.advance(30 * DAY)
    replay(bridge := serve(Events=[MISSPELT], **options))
    bridge.prune()

    replay(bridge := serve(Events=[CUSTOMER], **options))
    bridge.run()

    assert table(meadow, "Customer", "Name") == {"1": ("Ada",), "2": ("Newer",)}


def test_events_go_after_their_days_but_for_rejected_ones(serve, either_database, clock):
    bridge = serve(Events=[CUSTOMER])
    send(bridge, [customer(1), {"type": "other"}, customer("")])
    clock.advance(6 * DAY)
    send(bridge, customer(2))
    clock.advance(2 * DAY)
    bridge.prune()
    assert [event["id"] for event in listed(bridge, state="all")] == [3, 4]


def test_erasure_reaches_mapped_and_ignored_events(serve, either_database):
    bridge = serve(Events=[CUSTOMER])
    send(bridge, [customer(1), customer(1, type="not wanted"), customer(2), customer(2, type="not wanted")])
    erased = bridge.http.delete(f"{bridge.entity('Customer')}/history", params={"key": 1}).json()
    assert (erased["events"], [event["id"] for event in listed(bridge, state="all")]) == (2, [3, 4])


def test_a_message_that_is_sent_again_after_three_days_is_known(serve, clock):
    bridge, body = serve(Events=[CUSTOMER], WebhookScheme="stripe", WebhookSecret="s"), json.dumps(customer("evt_1"))
    for _ in range(2):
        send(bridge, body, by_stripe("s", body))
        clock.advance(3 * DAY)
        bridge.prune()
    assert len(listed(bridge, state="all")) == 1


@pytest.mark.slow
def test_a_long_replay_is_a_run_that_resumes_after_a_kill(launch, meadow):
    with launch(Events=[MISSPELT]) as first:
        send(first.api, [customer(n % 1000, f"Name {n}") for n in range(1500)])
    service = launch(Events=[CUSTOMER])
    started = replay(service.api, run=True)
    eventually(lambda: service.api.get(f"/v1/runs/{started['replay']['id']}")["counts"]["updated"])
    service.process.kill()
    service.process.wait()
    service.start_after_lease()

    assert service.api.wait(started["run"])["counts"]["created"] == 1000
    assert service.api.get(f"/v1/runs/{started['replay']['id']}")["counts"]["total"] == started["events"] == 1500
    assert table(meadow, "Customer", "Name") == {str(n % 1000): (f"Name {n}",) for n in range(1500)}


def test_a_replay_overwrites_nothing_through_a_merge_or_an_address(serve, meadow):
    send(serve(Events=[MISSPELT]), customer("C", "Old"))
    bridge = serve(Events=[CUSTOMER])
    send(bridge, [customer("A", "Old"), customer("kept", "Survivor"), customer("twin", "Duplicate")])
    bridge.deliver(
        "Customer",
        [{"GUIDCustomer": "A", "Name": "Newer"}, {"_GUIDCustomer": "INTG-DEF-E-Customer-C", "Name": "Newer"}],
    )
    merges = [{"GUIDCustomer": "A", "$mergedInto": "B"}, {"GUIDCustomer": "twin", "$mergedInto": "kept"}]
    bridge.deliver("Customer", merges)

    replay(bridge)
    bridge.run()

    assert table(meadow, "Customer", "Name") == {"A": ("Newer",), "C": ("Newer",), "kept": ("Survivor",)}


def test_a_replay_under_a_faulty_mapping_leaves_ignored_events_ignored(serve):
    send(serve(Events=[CUSTOMER]), {"type": "other"})
    assert tally(replay(bridge := serve(Events=[CUSTOMER | {"Where": None}]))) == {"rejected": 1}
    assert [(event["state"], event["code"]) for event in listed(bridge, state="all")] == [("ignored", "missing_key")]


def test_erasure_reaches_an_event_that_gave_only_other_records(serve):
    order = {"Entity": "Order", "GUIDTemplate": "{~D:Record.order~}", "Mappings": {}}
    send(serve(Events=[order, MISSPELT]), [customer(1, "Erased", order=9), customer(2, order=1)])
    bridge = serve(Events=[order, CUSTOMER])
    bridge.http.delete(f"{bridge.entity('Customer')}/history", params={"key": 1})
    assert [event["id"] for event in listed(bridge, state="all")] == [2]


def test_a_token_is_kept_in_no_spelling_and_its_message_is_known_for_days(serve, clock):
    token, form = "a-long/token+123", {"Content-Type": "application/x-www-form-urlencoded"}
    bridge = serve(Events=[CUSTOMER], WebhookScheme="token", WebhookSecret=token)
    for _ in range(2):
        send(bridge, customer(1, url=f"/events?token={quote_plus(token)}"), {"Idempotency-Key": "1"}, token=token)
        clock.advance(2 * DAY)
    send(bridge, f'{{"token": "{token}", "id": ', token=token)
    send(bridge, f"token={quote_plus(token)}&name=Zo%EB", form, token=token)
    send(bridge, urlencode({"payload": json.dumps({"token": token}), "more": 1}), form, token=token)
    assert (len(listed(bridge, state="all")), "a-long" in bridge.stored_text()) == (4, False)


def test_a_form_has_its_charset_and_numbered_lists_and_a_check_its_own_parameters(serve):
    bridge, form = serve(Events=[CUSTOMER]), {"Content-Type": "application/x-www-form-urlencoded; charset=ISO-8859-1"}
    send(bridge, "name=Zo%EB&items[0][id]=1&items[1][id]=2", form)
    assert listed(bridge, state="all")[0]["event"] == {"name": "Zoë", "items": [{"id": "1"}, {"id": "2"}]}
    assert bridge.http.get(EVENTS, params={"state": "xyz", "challenge": "abc"}).text == "abc"
