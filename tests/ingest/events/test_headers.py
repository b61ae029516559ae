"""Which headers a rejected event keeps, and shows."""

EVENTS = "/v1/systems/default/events"
MAPPING = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Tier": "{~D:Headers.X-Plan~}"}}
HEADERS = {"X-Gate-Pass": "hush1", "Verif-Hash": "hush2", "X-Plan": "gold", "X-Region": "north", "X-Shopify-Topic": "t"}


def with_region(headers, event):
    return event | {"region": headers.get("x-region")}


def with_all(headers, event):
    return event | dict(headers)


def test_only_headers_that_are_read_or_harmless_are_kept_and_a_hooks_are_not_shown(serve, either_database):
    bridge = serve(Events=[MAPPING], IngestHook=with_region)
    bridge.http.post(EVENTS, json={"no": "id"}, headers=HEADERS)

    [event] = bridge.items(EVENTS)

    assert event["headers"].keys() == {"x-plan", "x-shopify-topic", "content-type", "user-agent"}
    assert ("hush" in bridge.stored_text(), "north" in bridge.stored_text()) == (False, True)


def test_a_hook_that_copies_all_headers_has_them_again_in_a_replay(serve):
    serve(Events=[MAPPING], IngestHook=with_all).http.post(EVENTS, json={"no": "id"}, headers=HEADERS)
    bridge = serve(Events=[MAPPING | {"GUIDTemplate": "{~D:Record.x-region~}"}], IngestHook=with_all)

    bridge.http.post(f"{EVENTS}/replay")

    assert [item["record"] for item in bridge.buffer("Customer")] == [{"GUIDCustomer": "north", "Tier": "gold"}]


def test_the_events_of_a_request_share_its_headers_until_the_last_is_gone(serve, either_database):
    bridge = serve(Events=[MAPPING])
    bridge.http.post(EVENTS, json=[{"no": n} for n in range(1000)], headers={"X-Plan": "gold" + "x" * 8000})
    first, second, *_ = events = bridge.items(EVENTS)

    bridge.http.delete(EVENTS, params={"id": first["id"]})

    assert (len(events), bridge.stored_text().count("goldx"), bridge.items(EVENTS)[0]) == (1000, 1, second)
    assert bridge.http.delete(EVENTS).json() == {"discarded": 999}
    assert "goldx" not in bridge.stored_text()


def test_a_replay_that_reads_a_header_which_was_not_kept_keeps_the_event(serve):
    serve(Events=[MAPPING]).http.post(EVENTS, json={"no": 1}, headers=HEADERS)
    mended = MAPPING | {"GUIDTemplate": "{~D:Record.no~}"}
    bridge = serve(Events=[mended | {"Where": {"Headers.x-region": "north"}}])

    [rejection] = bridge.http.post(f"{EVENTS}/replay").json()["rejected"]

    assert (rejection["code"], "x-region" in rejection["detail"], len(bridge.items(EVENTS))) == (
        "header_not_kept",
        True,
        1,
    )
    assert serve(Events=[mended]).http.post(f"{EVENTS}/replay").json()["accepted"] == 1
