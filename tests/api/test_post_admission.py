"""A post of records reads its own parameters, and must be answered as FastAPI answers the other routes."""

import pytest

KEYS = [
    {"key": "read-key", "role": "read"},
    {"key": "ingest-key", "role": "ingest"},
    {"key": "crm-key", "role": "ingest", "system": "crm"},
]
CASES = [
    (202, "default", "Customer", "ingest-key", None),
    (202, "crm", "Customer", "crm-key", "k" * 255),
    (401, "default", "Customer", "wrong", None),
    (401, "default", "no entity", "wrong", None),
    (403, "default", "Customer", "read-key", None),
    (403, "default", "Customer", "crm-key", None),
    (404, "other", "Customer", "ingest-key", None),
    (422, "default", "no entity", "ingest-key", None),
    (422, "default", "Customer%0A", "ingest-key", None),
    (422, "default", "Customer", "ingest-key", ""),
    (422, "default", "Customer", "ingest-key", "k" * 256),
]
BOTH_BAD = (422, "default", "no entity", "ingest-key", "")


@pytest.mark.slow
@pytest.mark.parametrize(("status", "system", "entity", "api_key", "idempotency_key"), CASES)
def test_a_query_that_changes_nothing_changes_no_answer(serve, status, system, entity, api_key, idempotency_key):
    bridge = serve(worker=False, APIKeys=KEYS, Systems={"crm": {}})

    def answer(query, letter):
        headers = {"Authorization": f"Bearer {api_key}"}
        if idempotency_key is not None:
            headers["Idempotency-Key"] = idempotency_key.replace("k", letter)
        url = f"/v1/systems/{system}/entities/{entity}/records{query}"
        reply = bridge.http.post(url, json={"GUIDCustomer": 1}, headers=headers)
        return reply.status_code, reply.json()

    plain = answer("", "a")

    assert plain == answer("?partial=false", "b")
    assert plain[0] == status


@pytest.mark.parametrize(("status", "system", "entity", "api_key", "idempotency_key"), [*CASES[2:], BOTH_BAD])
def test_a_post_is_refused_in_the_words_of_other_routes(serve, status, system, entity, api_key, idempotency_key):
    bridge = serve(worker=False, APIKeys=KEYS, Systems={"crm": {}})
    headers = {"Authorization": f"Bearer {api_key}"}
    if idempotency_key is not None:
        headers["Idempotency-Key"] = idempotency_key

    records, snapshots = (
        bridge.http.post(f"/v1/systems/{system}/entities/{entity}/{route}", headers=headers)
        for route in ("records", "snapshots")
    )

    assert (records.status_code, records.json()) == (status, snapshots.json())
