"""A post with no query skips FastAPI's dependencies, and must be answered like one that has a query."""

import pytest

from app.main import create_app
from app.settings import Settings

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

    direct = answer("", "a")

    assert direct == answer("?partial=false", "b")
    assert direct[0] == status


def test_the_apps_only_dependency_is_one_that_a_post_with_no_query_does_not_need(configure):
    app = create_app(Settings.model_validate(configure()))

    names = [one.dependency.__name__ for one in app.router.dependencies]

    assert names == ["refuse_ignored"], "call the new one from _plain_arguments in api/routes/ingest.py too"
