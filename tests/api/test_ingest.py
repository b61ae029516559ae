import gzip
import json
import socket

import pytest

RECORDS = "/v1/systems/default/entities/Customer/records"
PEOPLE = {"Entity": "Customer", "GUIDTemplate": "C{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
ORDERS = {"Entity": "Order", "GUIDTemplate": "O{~D:Record.id~}", "Mappings": {"GUIDCustomer": "C{~D:Record.id~}"}}


def buffered(bridge, entity="Customer"):
    return [item["record"] for item in bridge.buffer(entity)]


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize(
    "request_options",
    [
        {"json": {"GUIDCustomer": "007", "Name": "Zoë"}},
        {
            "content": '\ufeff[{"GUIDCustomer": "007", "Name": "Zoë"}]',
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
        {
            "content": '\r\n{"GUIDCustomer": "007", "Name": "Zoë"}\r\n',
            "headers": {"Content-Type": "application/x-ndjson"},
        },
        {
            "content": "Export\n\nGUIDCustomer;Name\r\n007;Zoë\r\n".encode("cp1252"),
            "headers": {"Content-Type": "text/csv; charset=cp1252"},
        },
        {
            "content": gzip.compress("GUIDCustomer\tName\n007\tZoë\n".encode()),
            "params": {"format": "tsv"},
            "headers": {"Content-Encoding": "gzip"},
        },
        {"files": {"file": ("people.csv", "GUIDCustomer,Name\n007,Zoë\n".encode(), "application/vnd.ms-excel")}},
    ],
)
def test_every_format_is_buffered_without_meadow(serve, request_options):
    bridge = serve()
    response = bridge.http.post(RECORDS, **request_options)
    assert (response.status_code, response.json()) == (202, {"accepted": 1, "rejected": [], "warnings": []})
    assert buffered(bridge) == [{"GUIDCustomer": "007", "Name": "Zoë"}]


def test_bad_records_are_listed_and_nothing_is_stored_unless_partial(serve, either_database):
    bridge, good = serve(), [{"GUIDCustomer": n} for n in range(2500)]
    bad = [
        None,
        {"Name": "x"},
        {"IDCustomer": 5},
        {"GUIDCustomer": True},
        {"GUIDCustomer": ""},
        {"GUIDCustomer": 1, "Deleted": "maybe"},
    ]

    response = bridge.http.post(RECORDS, json=good + bad, params={"run": True})

    assert refusal(response) == (422, "invalid_records")
    assert [(rejection["index"], rejection["field"]) for rejection in response.json()["rejected"]] == [
        (2500, None),
        *((index, "GUIDCustomer") for index in range(2501, 2505)),
        (2505, "Deleted"),
    ]
    assert (bridge.items("/v1/systems")[0]["pending"], buffered(bridge), bridge.items("/v1/runs")) == (0, [], [])
    answer = bridge.post("Customer", good + bad, partial=True)
    assert (answer["accepted"], len(answer["rejected"]), buffered(bridge)) == (2500, 6, good)


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        (RECORDS, {"content": '[{"GUIDCustomer": 1}, {'}, (422, "unreadable_input")),
        (RECORDS, {"content": "<a/>", "headers": {"Content-Type": "text/html"}}, (415, "unsupported_media_type")),
        (RECORDS, {"content": "{}", "headers": {"Content-Encoding": "gzip"}}, (400, "bad_gzip")),
        (RECORDS + "?dryrun=true", {"json": {"GUIDCustomer": 1}}, (422, "invalid_request")),
        (RECORDS + "?mapping=absent", {"json": {}}, (422, "unknown_mapping")),
        (RECORDS.replace("default", "absent"), {"json": {}}, (404, "unknown_system")),
        ("/v1/systems/default/runs", {"json": {"dryrun": True}}, (422, "invalid_request")),
        ("/v1/runs/absent/cancel", {}, (404, "unknown_run")),
        ("/v1/absent", {}, (404, "not_found")),
    ],
)
def test_a_bad_request_gets_a_problem_document(serve, path, options, expected):
    bridge = serve()
    assert (refusal(bridge.http.post(path, **options)), buffered(bridge)) == (expected, [])


def test_each_limit_has_its_answer(serve):
    limits = {
        "BodyBytes": 2000,
        "RecordsPerRequest": 3,
        "RecordBytes": 100,
        "KeyLength": 5,
        "Nesting": 3,
        "BufferDepth": 4,
    }
    bridge = serve(Limits=limits)

    def post(records, **options):
        return bridge.http.post(
            RECORDS, content=records if isinstance(records, bytes) else json.dumps(records), **options
        )

    assert refusal(post(b" " * 2001)) == (413, "body_too_large")
    assert refusal(bridge.http.post(RECORDS, content=iter([b" " * 1500] * 2))) == (413, "body_too_large")
    assert refusal(post(gzip.compress(b" " * 100_000), headers={"Content-Encoding": "gzip"})) == (413, "body_too_large")
    assert refusal(post([{"GUIDCustomer": n} for n in range(4)])) == (413, "too_many_records")
    oversized = [{"GUIDCustomer": 1, "Name": "x" * 100}, {"GUIDCustomer": 123456}, {"GUIDCustomer": 1, "a": [[[1]]]}]
    assert [rejection["code"] for rejection in post(oversized).json()["rejected"]] == [
        "record_too_large",
        "key_too_long",
        "too_deep",
    ]
    assert post([{"GUIDCustomer": 10000 + n, "a": [[1], [2], [3]]} for n in range(3)]).status_code == 202
    full = post([{"GUIDCustomer": n} for n in range(2)])
    assert (refusal(full), full.headers["Retry-After"], len(buffered(bridge))) == ((429, "buffer_full"), "30", 3)


def test_an_oversized_body_is_refused_before_it_is_sent(serve):
    host, port = serve().address.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(f"POST {RECORDS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**10}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_late_retry_gets_the_first_answer_and_does_not_undo_a_newer_value(serve, either_database):
    def post(name):
        return bridge.http.post(
            RECORDS + "?run=true", json={"GUIDCustomer": 1, "Name": name}, headers={"Idempotency-Key": "k"}
        )

    bridge = serve(worker=False)
    first = post("old")
    bridge.post("Customer", {"GUIDCustomer": 1, "Name": "new"})
    bridge = serve(worker=False)

    assert (post("old").status_code, post("old").content) == (202, first.content)
    assert refusal(post("other")) == (422, "idempotency_conflict")
    assert buffered(bridge) == [{"GUIDCustomer": 1, "Name": "new"}]


def test_one_upload_feeds_several_entities(serve):
    bridge = serve(Mappings={"people": PEOPLE, "orders": ORDERS})

    response = bridge.http.post(
        RECORDS + "?mapping=people&mapping=orders", files={"file": ("x.csv", b" ID ,Name\n007,Ann\n")}
    )

    assert response.json() == {"accepted": 2, "rejected": [], "warnings": []}
    assert buffered(bridge) == [{"GUIDCustomer": "C007", "Name": "Ann"}]
    assert buffered(bridge, "Order") == [{"GUIDOrder": "O007", "GUIDCustomer": "C007"}]


def test_a_comprehension_is_delivered_whatever_its_order(serve, meadow):
    bridge = serve()
    comprehension = {"Order": {"o": {"GUIDOrder": "o", "GUIDCustomer": "c"}}, "Customer": [{"GUIDCustomer": "c"}]}

    answer = bridge.http.post("/v1/systems/default/comprehensions?run=true", json=comprehension).json()

    assert bridge.wait(answer["run"])["state"] == "succeeded"
    assert meadow.rows("Order")[0]["IDCustomer"] == meadow.rows("Customer")[0]["IDCustomer"]


def test_the_transform_routes_store_nothing(serve):
    bridge = serve(Mappings={"people": PEOPLE})
    post, ann = bridge.http.post, {"GUIDCustomer": "C1", "Name": "Ann"}

    made = post("/v1/transform", json={"mapping": "people", "rows": [{"id": 1, "name": "Ann"}, None]}).json()

    assert (made["comprehension"], [row["index"] for row in made["bad_rows"]]) == ({"Customer": {"C1": ann}}, [1])
    pair = {"primary": made["comprehension"], "secondary": {"Customer": {"C1": {"Name": "=Bo"}}}}
    merged = post("/v1/comprehensions/merge", json=pair).json()
    assert post("/v1/comprehensions/to-array", json=merged).json() == [ann | {"Name": "=Bo"}]
    assert post("/v1/comprehensions/to-csv", json=merged).text == "GUIDCustomer,Name\nC1,'=Bo\n"
    assert post("/v1/check?format=csv", content="a,b\n1,\n").json()["ColumnStatistics"]["b"]["EmptyCount"] == 1
    assert refusal(post("/v1/transform", json={"mapping": {"GUIDStrategy": {}}, "rows": []})) == (422, "bad_mapping")
    assert bridge.items("/v1/systems/default/entities") == []


def test_a_transform_that_fans_out_too_far_is_refused(serve):
    mapping = {"Entity": "A", "GUIDTemplate": "{~D:Record.n~}", "Mappings": {"Filler": "x" * 500}}
    response = serve(Limits={"BodyBytes": 2000}).http.post(
        "/v1/transform", json={"mapping": mapping, "rows": [{"n": n} for n in range(9)]}
    )
    assert refusal(response) == (413, "body_too_large")


def test_an_array_of_several_chunks_is_counted_limited_and_refused_as_a_whole(serve):
    bridge = serve(worker=False, Limits={"RecordsPerRequest": 2500})
    records = [{"GUIDCustomer": n} for n in range(2501)]

    too_many = bridge.http.post(RECORDS, json=records)
    with_bad = bridge.post("Customer", [*records[:2000], {"GUIDCustomer": ""}], partial=True)
    snapshot = bridge.post("Customer", records[:2500], snapshot=True, expect=2500)

    assert too_many.json()["code"] == "too_many_records"
    assert (with_bad["accepted"], [rejection["index"] for rejection in with_bad["rejected"]]) == (2000, [2000])
    assert snapshot["accepted"] == 2500
    assert [row["record"] for row in bridge.buffer("Customer")] == records[:2500]
