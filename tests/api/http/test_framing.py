"""However a client frames a request, its body is read or the request is refused."""

import http.client
import json
import socket
from urllib.parse import urlsplit

import pytest

BODY = b'{"dry_run": true}'
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
EVENTS = [{"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {}}]


def sized(body):
    return b"Content-Length: %d\r\n" % len(body), body


def chunked(body):
    return b"Transfer-Encoding: chunked\r\n", b"3\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (body[:3], len(body) - 3, body[3:])


FRAMINGS = {
    "an upgrade": (b"1.1", UPGRADE, sized),
    "an upgrade in chunks": (b"1.1", UPGRADE, chunked),
    "an upgrade to a WebSocket": (b"1.1", b"Connection: Upgrade\r\nUpgrade: websocket\r\n", sized),
    "an upgrade that expects 100": (b"1.1", UPGRADE + b"Expect: 100-continue\r\n", sized),
    "an upgrade, and then a close": (b"1.1", b"Connection: close, upgrade\r\nUpgrade: h2c\r\n", sized),
    "chunks": (b"1.1", b"", chunked),
    "expects 100": (b"1.1", b"Expect: 100-continue\r\n", chunked),
    "HTTP/1.0": (b"1.0", b"", sized),
}


def connected(bridge):
    return socket.create_connection(("127.0.0.1", urlsplit(bridge.address).port), timeout=30)


def exchange(connection, request_line, framing, body):
    version, headers, frame = FRAMINGS[framing]
    length, framed = frame(body)
    head = b"%s HTTP/%s\r\nHost: localhost\r\n%s%s\r\n" % (request_line.encode(), version, headers, length)
    if b"Expect" in headers:
        connection.sendall(head)
        assert connection.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(framed)
    else:
        connection.sendall(head + framed)
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def test_the_service_reads_the_body_of_every_framing(launch):
    service = launch(Events=EVENTS)
    requests = [
        ("POST /v1/systems/default/runs", BODY, 202, "dry_run", True),
        ("POST /v1/systems/default/events", b'{"id": 1}', 202, "accepted", 1),
        ("DELETE /v1/systems/default/entities/Customer/guid-map", b'{"key": 1}', 422, "code", "invalid_request"),
    ]

    for framing in FRAMINGS:
        for request_line, body, status, field, value in requests:
            with connected(service.api) as connection:
                answered, reply = exchange(connection, request_line, framing, body)
            assert (framing, answered, reply[field]) == (framing, status, value)

    with connected(service.api) as connection:  # Java offers the upgrade again with each request on a connection.
        for _ in range(2):
            assert exchange(connection, "POST /v1/systems/default/runs", "an upgrade", BODY)[1]["dry_run"] is True
    assert "upgrade" not in service.log.read_text().lower()


@pytest.mark.parametrize("framing", ["an upgrade", "an upgrade in chunks"])
def test_a_body_that_another_server_drops_is_not_taken_for_an_empty_one(serve, framing):
    bridge = serve(worker=False)  # It is served with httptools, as a program that calls create_app may do.

    with connected(bridge) as connection:
        status, reply = exchange(connection, "POST /v1/systems/default/runs", framing, BODY)

    assert (status, reply["code"], bridge.items("/v1/runs")) == (400, "incomplete_body", [])


def test_a_body_that_ends_early_starts_nothing(launch):
    service = launch()

    with connected(service.api) as connection:
        connection.sendall(b"POST /v1/systems/default/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 17\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)

    assert service.api.items("/v1/runs") == []


def test_a_large_body_after_an_upgrade_arrives_whole_and_a_tunnel_is_refused(launch):
    service, records = launch(), [{"GUIDBook": n, "Title": "x" * 200} for n in range(10_000)]
    request_line = "POST /v1/systems/default/entities/Book/records"

    with connected(service.api) as connection:
        assert exchange(connection, request_line, "an upgrade", json.dumps(records).encode())[1]["accepted"] == 10_000
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"
