"""A large request is made ready outside the write lock, with the same result as if it had not been."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import make_url

from app.ingest import batch
from app.store.buffer import staging
from tests.lab.bridge import counts

CSV = {"Content-Type": "text/csv"}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(batch, "_CHUNK_RECORDS", 4)
    monkeypatch.setattr(batch, "_WORTH_STAGING", 5)


def customers(keys, **values):
    return [{"GUIDCustomer": key, **values} for key in keys]


def as_json(records):
    return {"content": json.dumps(records)}


REQUESTS = {
    "new keys": as_json(customers(range(10, 30), Name="new")),
    "keys that are buffered": as_json(customers(range(12), Name="new")),
    "a key in two chunks": as_json(customers(range(10, 18), Name="A") + customers([11, 19], Tier="B")),
    "a key twice in a chunk": as_json(customers([10, 10, *range(11, 18)], Name="A")),
    "deletes": as_json(customers(range(12), Deleted=True)),
    "long keys": as_json(customers([f"{'k' * 300}{n}" for n in range(9)] + [10**17, "é:ü"])),
    "addresses": as_json([*customers(range(10, 18)), {"_GUIDCustomer": "typed-in"}, *customers(range(20, 28))]),
    "versions": as_json(
        [{"GUIDCustomer": n % 7, "$sourceVersion": 20 - n} for n in range(12)] + customers(range(20, 28))
    ),
    "a snapshot": as_json(customers(range(2, 14))) | {"params": {"snapshot": True}},
    "a bad record": as_json([*customers(range(10, 20)), {}]),
    "a bad record, in part": as_json([{}, *customers(range(10, 20))]) | {"params": {"partial": True}},
    "too many for the buffer": as_json(customers(range(100))),
    "too large once merged": as_json(customers(range(12), Notes="y" * 700)),
    "a table with a warning": {
        "content": "GUIDCustomer,Name\n" + "".join(f"{n % 11},N{n}\n" for n in range(12)),
        "headers": CSV,
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_the_reply_and_the_buffer_are_those_of_an_ordinary_request(serve, either_database, monkeypatch, request_):
    service = serve(Systems={"other": {}}, Limits={"BufferDepth": 50, "RecordBytes": 1024})

    def outcome(api):
        api.post("Customer", [*customers([1, 5], Tier="x" * 700), *customers([6], Deleted=True)])
        reply = api.http.post(f"{api.entity('Customer')}/records", **request_)
        api.post("Customer", customers([99]))
        stored = [{**row, "received_at": None} for row in api.buffer("Customer")]
        assert api.overview("Customer")["pending"] == len(stored)
        return reply.status_code, reply.text.replace(api.system, "default"), str(stored).replace(api.system, "default")

    staged = outcome(service)
    monkeypatch.setattr(batch, "_WORTH_STAGING", 1000)

    assert staged == outcome(service.of("other"))


def test_others_post_while_it_is_staged_and_see_none_of_it(serve, either_database, meadow, monkeypatch):
    api, is_staging, may_go_on, add = serve(), threading.Event(), threading.Event(), staging.add

    def add_and_wait(*arguments):
        numbers = add(*arguments)
        is_staging.set()
        may_go_on.wait(30)
        return numbers

    monkeypatch.setattr(staging, "add", add_and_wait)
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(api.post, "Customer", customers(range(9), Name="uploaded"))
        assert is_staging.wait(30)
        api.post("Customer", customers([3], Name="small", Tier="gold"))
        seen = [row["key"] for row in api.buffer("Customer")]
        may_go_on.set()

    assert (seen, upload.result()["accepted"], counts(api.run())) == (["3"], 9, {"created": 9})
    rows = {row["GUIDCustomer"][-1]: (row["Name"], row["Tier"]) for row in meadow.rows("Customer")}
    assert rows == {str(n): ("uploaded", "gold" if n == 3 else "") for n in range(9)}


def test_a_database_that_forbids_temporary_tables_takes_it_all_the_same(serve, postgres):
    url = make_url(postgres.new_database())
    with psycopg.connect(url.render_as_string(), autocommit=True) as admin:
        admin.execute(f"CREATE USER {url.database}_user")
        admin.execute(f"GRANT ALL ON SCHEMA public TO {url.database}_user")
        admin.execute(f"REVOKE TEMPORARY ON DATABASE {url.database} FROM PUBLIC")
    api = serve(DatabaseURL=url.set(username=f"{url.database}_user").render_as_string())

    preview = api.http.post(f"{api.entity('Customer')}/records", json=customers([1]), params={"dry_run": True})

    assert api.post("Customer", customers(range(9)))["accepted"] == len(api.buffer("Customer")) == 9
    assert (preview.status_code, "GRANT TEMPORARY" in preview.json()["detail"]) == (422, True)
