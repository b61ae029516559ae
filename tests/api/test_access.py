import base64
import re
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks.webhooks import Webhook

KEYS = [
    *({"key": f"{role}-key", "role": role} for role in ("read", "ingest", "admin")),
    {"key": "crm-key", "role": "admin", "system": "crm"},
]
SECRET = "whsec_" + base64.b64encode(b"a made-up secret for tests").decode()
RECORDS = "/v1/systems/{}/entities/Customer/records"
BODY = '{"GUIDCustomer": 1, "Name": "signed"}'


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def signed(body=BODY, age=timedelta(), secret=SECRET):
    moment = datetime.now(UTC) - age
    signature = Webhook(secret).sign("msg_1", moment, body)
    return {"webhook-id": "msg_1", "webhook-timestamp": str(int(moment.timestamp())), "webhook-signature": signature}


def test_every_route_needs_a_key_with_its_role_and_system(serve):
    bridge = serve(worker=False, APIKeys=KEYS, Systems={"crm": {}})
    run = bridge.http.post("/v1/systems/default/runs", headers=bearer("ingest-key")).json()
    values = {"system": "default", "entity": "Customer", "run_id": run["id"], "snapshot_id": "none", "name": "a"}
    needed, shut_to_crm = {}, set()

    for pattern, operations in bridge.get("/openapi.json")["paths"].items():
        for method in map(str.upper, operations):
            statuses = {
                key: bridge.http.request(method, pattern.format(**values), headers=bearer(f"{key}-key")).status_code
                for key in ("wrong", "read", "ingest", "admin", "crm")
            }
            name = f"{method} {re.sub(r'.*}/', '', pattern)}"
            needed[name] = next(key for key, status in statuses.items() if status not in (401, 403))
            if statuses["crm"] in (403, 404):
                shut_to_crm.add(pattern)
            assert pattern in shut_to_crm or "{" not in pattern

    assert {name: role for name, role in needed.items() if role != "read"} == {
        **dict.fromkeys(["GET /healthz", "GET /readyz"], "wrong"),
        **dict.fromkeys(["POST records", "POST comprehensions", "POST imports", "POST runs"], "ingest"),
        **dict.fromkeys(["POST snapshots", "POST close", "POST events", "POST events/replay"], "ingest"),
        **dict.fromkeys(["DELETE events", "PUT mappings/{name}", "DELETE mappings/{name}"], "admin"),
        **dict.fromkeys(
            ["DELETE records", "PUT guid-map", "DELETE guid-map", "DELETE history", "POST cancel"], "admin"
        ),
    }
    assert "/metrics" in shut_to_crm
    assert bridge.http.get("/v1/runs", headers=bearer("crm-key")).json()["items"] == []
    assert [
        system["system"] for system in bridge.http.get("/v1/systems", headers=bearer("crm-key")).json()["items"]
    ] == ["crm"]
    assert [bridge.http.get(path).status_code for path in ("/", "/docs", "/v1/runs")] == [200, 200, 401]


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "rebound.example:8000"}]
)
def test_without_keys_another_sites_page_cannot_drive_the_service(serve, headers):
    bridge = serve()
    assert bridge.http.post(RECORDS.format("default"), content=BODY, headers=headers).status_code == 403
    assert bridge.buffer("Customer") == []
    assert (
        bridge.http.post(RECORDS.format("default"), content=BODY, headers={"Origin": bridge.address}).status_code == 202
    )


def test_only_listed_origins_pass_a_preflight(serve):
    bridge = serve(APIKeys=KEYS[:1], AllowedOrigins=["https://board.example"])

    def allowed(origin):
        asked = {
            "Origin": origin,
            "Access-Control-Request-Method": "GET",
            "Access-Control-Request-Headers": "authorization",
        }
        return bridge.http.options("/v1/runs", headers=asked).headers.get("Access-Control-Allow-Origin")

    assert (allowed("https://board.example"), allowed("https://other.example")) == ("https://board.example", None)


@pytest.mark.parametrize("keys", [[], KEYS])
def test_a_signed_post_needs_no_key_and_a_bad_signature_stores_nothing(serve, keys):
    bridge = serve(APIKeys=keys, Systems={"crm": {"WebhookSecret": SECRET}}).of("crm")
    wrong = [
        {},
        signed("other"),
        signed(age=timedelta(hours=1)),
        signed(secret="whsec_b3RoZXI="),
        signed() | {"webhook-signature": "?"},
    ]

    assert [
        bridge.http.post(RECORDS.format("crm"), content=BODY, headers=headers).status_code for headers in wrong
    ] == [401] * 5
    assert bridge.http.get(RECORDS.format("crm"), headers=bearer("read-key")).json()["items"] == []
    assert bridge.http.post(RECORDS.format("crm"), content=BODY, headers=signed()).status_code == 202
    bridge.http.delete(RECORDS.format("crm"), params={"key": 1}, headers=bearer("admin-key"))
    assert bridge.http.post(RECORDS.format("crm"), content=BODY, headers=signed()).status_code == 202
    assert bridge.http.get(RECORDS.format("crm"), headers=bearer("read-key")).json()["items"] == []
