"""What one request, or a pile of bad ones, may cost everyone else."""

import gzip
import io
import re
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import openpyxl
import pytest

from app.files.sources import Row
from tests.clone.copies import Copy
from tests.lab.bridge import counts
from tests.lab.processes import eventually

pytestmark = pytest.mark.slow

MIB = 1024 * 1024
RECORDS = "/v1/systems/default/entities/Customer/records"


def cap(service, kind, most):
    resource.prlimit(service.process.pid, kind, (most, most))


def peak_megabytes(service):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize("system", ["default", "crm"])
def test_a_post_is_stored_while_a_large_upload_is_being_read(serve, either_database, monkeypatch, system):
    reached, released, as_record = threading.Event(), threading.Event(), Row.as_record

    def slow_near_the_end(row, entity):
        if row.position == 99_000:
            reached.set()
            released.wait(60)
        return as_record(row, entity)

    monkeypatch.setattr(Row, "as_record", slow_near_the_end)
    bridge, table = serve(worker=False, Systems={"crm": {}}), "GUIDCustomer\n" + "\n".join(map(str, range(100_000)))
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(bridge.http.post, f"{RECORDS}?format=csv", content=table)
        assert reached.wait(60)
        try:
            small = bridge.http.post(f"{bridge.of(system).entity('Book')}/records", json={"GUIDBook": 1}, timeout=20)
        finally:
            released.set()

    assert (small.status_code, upload.result().json()["accepted"]) == (202, 100_000)
    assert bridge.overview("Customer")["pending"] == 100_000


def test_many_updates_to_a_large_record_cost_no_more_than_their_own_size(launch, either_database):
    service = launch("serve", "--no-worker")
    cap(service, resource.RLIMIT_CPU, 60)  # Merging the whole record for each of them would take hours.
    large = {"GUIDCustomer": 1, **{f"Field{n}": "x" * 10 for n in range(50_000)}}

    service.api.post("Customer", [large, *({"GUIDCustomer": 1, "Name": n} for n in range(20_000))])

    assert [item["record"] for item in service.api.buffer("Customer")] == [large | {"Name": 19_999}]


@pytest.mark.parametrize("together", [True, False])
def test_a_merge_cannot_pass_the_size_limit(serve, either_database, together):
    bridge = serve(worker=False, Limits={"RecordBytes": 100})
    first, *rest = [{"GUIDCustomer": 1, name: "x" * size} for name, size in [("A", 40), ("B", 40), ("A", 75), ("C", 0)]]
    if not together:
        bridge.post("Customer", first)
    records = [first] * together + rest

    assert bridge.http.post(RECORDS, json=records).status_code == 422
    rejected = bridge.post("Customer", records, partial=True)["rejected"]

    assert [(rejection["index"] - together, rejection["code"]) for rejection in rejected] == [
        (0, "record_too_large"),
        (2, "record_too_large"),
    ]
    assert [item["record"] for item in bridge.buffer("Customer")] == [rest[1]]


def filled(start, repeated, end):
    return start + repeated * ((64 * MIB - 100) // len(repeated)) + end


def sparse_workbook(cell):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [("GUIDCustomer", "Name"), (1, "A"), (2, "B")]:
        book.active.append(row)
    book.active[cell] = " "
    book.save(file)
    return file.getvalue()


NUMBERS = (b'{"GUIDCustomer":1,"a":[', b"0.1,", b"0]}")
BOMBS = [
    (RECORDS, lambda: filled(*NUMBERS), 413),
    (RECORDS, lambda: filled(b'[{"GUIDCustomer":1,"a":[', b"[],", b"0]}]"), 413),
    (RECORDS, lambda: filled('{"GUIDCustomer":1,"a":"🌱'.encode(), b"x", b'"}'), 413),
    (RECORDS, lambda: filled(b'{"GUIDCustomer":1,"a":[', b'"ab",', b"0]}"), 413),
    (f"{RECORDS}?format=ndjson", lambda: filled(*NUMBERS), 422),
    ("/v1/systems/default/comprehensions", lambda: filled(b'{"Customer":[{"a":[', b"{},", b"0]}]}"), 413),
    ("/v1/comprehensions/to-array", lambda: filled(*NUMBERS), 413),
    (f"{RECORDS}?format=csv", lambda: filled(b"GUIDCustomer,Name\n1", b",", b"\n"), 413),
    (f"{RECORDS}?format=csv", lambda: filled(b"GUIDCustomer,Name\n1", b',"\n"' + b"," * 1000, b"\n"), 413),
    ("/v1/check?format=csv", lambda: filled(b"GUIDCustomer,Name\n", b"ab," * 1_000_000 + b"\n", b""), 413),
    (f"{RECORDS}?format=xlsx", lambda: sparse_workbook("S1048576"), 413),
    (f"{RECORDS}?format=xlsx", lambda: sparse_workbook("S100000"), 202),
]


@pytest.mark.parametrize(("path", "body", "status"), BOMBS)
def test_a_small_request_cannot_take_much_memory_or_time(launch, path, body, status):
    service = launch("serve", "--no-worker")
    cap(service, resource.RLIMIT_CPU, 60)
    cap(service, resource.RLIMIT_DATA, 1024 * MIB)

    reply = service.api.http.post(path, content=gzip.compress(body(), 1), headers={"Content-Encoding": "gzip"})

    assert (reply.status_code, peak_megabytes(service) < 400) == (status, True), (reply.text, peak_megabytes(service))
    assert len(service.api.buffer("Customer")) == (2 if status == 202 else 0)


HEAD = f"POST {RECORDS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n".encode()


@pytest.mark.parametrize("sent", [HEAD + b"[", HEAD[:20], b""], ids=["in the body", "in the headers", "at once"])
def test_stalled_uploads_time_out_and_free_their_connections(launch, sent):
    service = launch("serve", "--no-worker", Limits={"StallSeconds": 2})
    cap(service, resource.RLIMIT_NOFILE, 256)

    def is_healthy():
        with suppress(httpx.HTTPError):
            return httpx.get(f"{service.api.address}/healthz", timeout=2).status_code == 200

    with ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 30)) for _ in range(260)]
        for connection in stalled:
            with suppress(OSError):
                connection.sendall(sent)

        assert stalled[0].recv(12) == (b"HTTP/1.1 408" if sent.endswith(b"[") else b"")
        eventually(is_healthy)


def test_a_slow_upload_that_keeps_moving_is_taken(serve):
    def parts():
        for n in range(8):
            yield b'{"GUIDCustomer": %d, "Notes": "%s"}\n' % (n, b"x" * 2000)
            time.sleep(0.4)

    reply = serve(worker=False, Limits={"StallSeconds": 2.5}).http.post(f"{RECORDS}?format=ndjson", content=parts())
    assert reply.json()["accepted"] == 8


def entity_names(bridge):
    return [item["entity"] for item in bridge.items("/v1/systems/default/entities")]


def test_misspelt_entities_go_once_they_are_empty(serve, meadow, either_database):
    bridge, names = serve(), [f"Custmer{n}" for n in range(30)]
    bridge.http.post("/v1/systems/default/comprehensions", json={name: {"1": {}} for name in [*names, "Customer"]})
    assert counts(bridge.run()) == {"created": 1, "failed": 30}

    for name in names:
        bridge.http.delete(f"{bridge.entity(name)}/records?state=failed")

    assert (entity_names(bridge), "Custmer" in bridge.http.get("/metrics").text) == (["Customer"], False)
    bridge.deliver("Book", {"GUIDBook": "unknown", "Deleted": True})
    assert entity_names(bridge) == ["Customer"]


def stored_rows(url):
    with Copy(url, None) as database:
        tables = [name for name in database.tables() if name.startswith("problem")]
        return sum(database.sql(f"SELECT count(*) AS n FROM {name}")[0]["n"] for name in tables)


def test_a_retry_lists_every_error_without_storing_it_again(serve, meadow, either_database):
    bridge = serve()
    first = bridge.deliver("Order", [{"GUIDOrder": n, "Total": "?"} for n in range(2500)])
    before = stored_rows(either_database)
    bridge.post("Order", {"GUIDOrder": 7, "Total": 7})

    retries = [bridge.run() for _ in range(3)]

    assert stored_rows(either_database) - before < 30
    assert [problem["key"] for problem in bridge.problems(first)] == [str(n) for n in range(2500)]
    assert [problem["key"] for problem in bridge.problems(retries[1])] == [str(n) for n in range(2500) if n != 7]


def test_fields_without_end_make_a_bounded_number_of_groups(serve, meadow, either_database):
    bridge = serve()

    run = bridge.deliver("Book", [{"GUIDBook": n, f"Own{n}": 1, f"GUIDOwn{n}": 1} for n in range(1500)])

    groups = bridge.items(f"/v1/runs/{run['id']}/problem-groups")
    assert (len(groups), sum(group["count"] for group in groups)) == (101, 3000)
    assert stored_rows(either_database) < 400


def test_a_long_header_cannot_multiply_a_small_upload(serve):
    bridge = serve(worker=False)
    table = f"GUIDCustomer,{'x' * 100_000}\n" + "".join(f"{n},1\n" for n in range(5000))
    reply = bridge.http.post(f"{RECORDS}?format=csv", content=table)
    assert (reply.status_code, "Shorten its header" in reply.json()["detail"], bridge.buffer("Customer")) == (
        413,
        True,
        [],
    )
