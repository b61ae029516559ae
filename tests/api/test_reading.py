import json

import pytest


@pytest.fixture
def bridge(serve, meadow):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": "=cmd()", "Name": "A"}, {"GUIDCustomer": "+bad", "Active": "?"}])
    bridge.deliver("Order", '[{"GUIDOrder": "o", "GUIDCustomer": "absent", "Total": 1234567890123456.70}]')
    return bridge


def test_an_unchanged_reply_costs_a_304(bridge):
    [run] = bridge.items("/v1/runs")
    for path in (f"/v1/runs/{run['id']}", "/v1/runs", "/v1/systems", f"{bridge.entity('Order')}/records"):
        tag = {"If-None-Match": bridge.http.get(path).headers["ETag"]}
        assert bridge.http.get(path, headers=tag).status_code == 304
    bridge.post("Order", {"GUIDOrder": "p"})
    assert bridge.http.get(path, headers=tag).status_code == 200


def test_exports_cannot_hold_a_formula(bridge):
    path, [run] = f"{bridge.entity('Customer')}/guid-map", bridge.items("/v1/runs")
    entry = bridge.guid_map("Customer")["=cmd()"]

    assert [json.loads(line) for line in bridge.http.get(path, params={"format": "ndjson"}).text.splitlines()] == [
        entry
    ]
    assert (
        bridge.http.get(path, params={"format": "csv"}).text
        == f"key,guid,id,deleted\n'=cmd(),{entry['guid']},{entry['id']},false\n"
    )
    assert (
        "Customer,'+bad,error,invalid_value,Active,"
        in bridge.http.get(f"/v1/runs/{run['id']}/problems?format=csv").text
    )


def test_an_export_streams_every_page(serve, meadow):
    bridge = serve()
    bridge.deliver("Author", [{"GUIDAuthor": n} for n in range(1200)])
    lines = bridge.http.get(f"{bridge.entity('Author')}/guid-map?format=ndjson").text.splitlines()
    assert sorted(int(json.loads(line)["key"]) for line in lines) == list(range(1200))


def test_search_says_where_a_record_stands(bridge):
    def found(text):
        return bridge.items("/v1/systems/default/search", q=text)

    entry = bridge.guid_map("Customer")["=cmd()"]
    for text in entry["key"], entry["guid"], entry["id"]:
        [status] = found(text)
        assert (status["key"], status["state"], status["last_delivery"]["run_id"]) == (
            "=cmd()",
            "delivered",
            bridge.items("/v1/runs")[0]["id"],
        )
    assert [(status["state"], status["problem"]["field"]) for status in found("+bad")] == [("failed", "Active")]
    assert [status["problem"]["parent"]["key"] for status in found("INTG-DEF-E-Order-o")] == ["absent"]
    assert found("nobody") == []


def test_the_buffer_pages_across_states_keeps_digits_and_can_be_discarded(bridge):
    bridge.post("Order", [{"GUIDOrder": n} for n in range(3)])
    path = f"{bridge.entity('Order')}/records"

    assert [item["key"] for item in bridge.buffer("Order", limit=1)] == ["o", "0", "1", "2"]
    assert '"Total":1234567890123456.70' in bridge.http.get(path).text
    assert bridge.http.get(path, params={"cursor": "?"}).status_code == bridge.http.delete(path).status_code == 422
    assert bridge.http.delete(path, params={"key": 0}).json() == {"discarded": 1, "in_flight": 0}
    assert bridge.http.delete(path, params={"state": "pending"}).json() == {"discarded": 2, "in_flight": 0}
    overview = bridge.overview("Order")
    assert (overview["pending"], overview["waiting"], overview["oldest_pending_at"]) == (0, 1, None)
    assert overview["options"].items() >= {"EntityGUIDMarshalPrefix": "E-Order", "BulkUpsertBatchSize": 100}.items()


def test_the_same_request_joins_the_queued_run(serve):
    bridge = serve(worker=False)

    first = bridge.http.post("/v1/systems/default/runs")

    run = first.json()
    assert (first.status_code, first.headers["Location"], run["state"]) == (202, f"/v1/runs/{run['id']}", "queued")
    assert bridge.start()["id"] == run["id"] != bridge.start(force=True)["id"]
    assert bridge.get(f"/v1/runs/{run['id']}", wait=0.1)["state"] == "queued"
    assert bridge.http.post(f"/v1/runs/{run['id']}/cancel").json()["state"] == "cancelled"
    assert [run["state"] for run in bridge.items("/v1/runs", limit=1)] == ["queued", "cancelled"]


def test_the_probe_tells_a_meadow_without_its_database(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    assert bridge.get("/v1/systems/default/meadow")["servers"][0]["answers"] is True
    lab.stop_database()

    bridge = serve()

    assert bridge.get("/v1/systems/default/meadow")["servers"][0]["answers"] is False
    assert (bridge.get("/healthz"), bridge.get("/readyz")) == ({"status": "ok"}, {"status": "ready"})
