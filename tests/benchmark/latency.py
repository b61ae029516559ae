"""How soon a single record reaches Meadow, also beside other work; and what else a sender has to wait for."""

import http.client
import json
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

from tests.benchmark.contestants import PREFIX, bodies, book, check
from tests.lab.processes import eventually

AUTHOR = {"Entity": "Author", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
PROMPT = {"AutoRun": {"IntervalSeconds": 0.01}, "Events": [AUTHOR]}
_PAUSE = 0.1


def _timed(connection, method, path, record):
    started = time.perf_counter()
    connection.request(method, path, json.dumps(record), {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.read() and response.status < 300
    return time.perf_counter() - started


def _direct(meadow):
    """The seconds of one upsert to the idle server."""
    connection, seconds = http.client.HTTPConnection("127.0.0.1", meadow.port), []
    for n in range(40):
        seconds.append(_timed(connection, "PUT", "/1.0/Author/Upsert", {"GUIDAuthor": f"direct-{n}", "Name": "A"}))
        time.sleep(_PAUSE / 4)
    return statistics.median(seconds)


@contextmanager
def _arrivals(arena):
    """A URL of Meadow, and an event that is set, with the time, as a write of an author passes on its way there."""
    arrived, (url, relay) = threading.Event(), arena.relay()

    def listen():
        for _ in relay.stdout:
            arrived.at = time.perf_counter()
            arrived.set()

    threading.Thread(target=listen, daemon=True).start()
    try:
        yield url, arrived
    finally:
        relay.kill()


def _latency(ours, arrived, tag, going=lambda count: count < 30):
    """The median from the start of an event's POST to its write reaching Meadow."""
    connection, seconds = http.client.HTTPConnection("127.0.0.1", ours.port), []
    while going(len(seconds)):
        arrived.clear()
        started = time.perf_counter()
        _timed(connection, "POST", "/v1/systems/default/events", {"id": f"{tag}{len(seconds)}", "name": "A"})
        assert arrived.wait(120)
        seconds.append(arrived.at - started)
        time.sleep(_PAUSE)
        connection.close()
    return statistics.median(seconds)


def latency(arena):
    meadow, books = arena.meadow, [book(n) for n in range(20_000)]
    meadow.reset()
    direct = _direct(meadow)
    with _arrivals(arena) as (url, arrived), arena.ours(url, **PROMPT, Systems={"other": {"AutoRun": False}}) as ours:
        idle = _latency(ours, arrived, "idle")
        other = ours.api.of("other")
        for body in bodies(books):
            other.post("Book", body)
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(other.run)
            beside = _latency(ours, arrived, "beside", lambda _: not loading.done())
        assert loading.result()["counts"]["created"] == len(books)
        orders = [{"GUIDOrder": n, "GUIDCustomer": n} for n in range(20_000)]
        assert ours.api.deliver("Order", orders)["counts"]["waiting"] == len(orders)
        waiting = _latency(ours, arrived, "waiting")
    meadow.reset()
    with _arrivals(arena) as (url, arrived), arena.ours(url, **PROMPT) as ours:
        run = ours.api.post("Book", books, run=True)["run"]
        eventually(lambda: ours.api.get(f"/v1/runs/{run['id']}")["counts"]["created"])
        first = _latency(ours, arrived, "first", lambda count: not count)
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(ours.api.wait, run)
            own = _latency(ours, arrived, "own", lambda _: not loading.done())
        took = [datetime.fromisoformat(loading.result()[moment]) for moment in ("started_at", "finished_at")]
    check(meadow, books)
    return {
        "one direct upsert, ms": direct * 1000,
        "idle, times that": idle / direct,
        "with 20,000 records waiting, likewise": waiting / direct,
        "while another system loads 20,000, likewise": beside / direct,
        "while its own system loads 20,000, likewise": own / direct,
        "the first event of that load, likewise": first / direct,
        "that load, records a second": len(books) / (took[1] - took[0]).total_seconds(),
    }


def upload(arena):
    body = json.dumps([book(n) for n in range(100_000)]).encode()
    with arena.ours(arena.meadow.url) as ours, ThreadPoolExecutor(1) as pool:
        connection, seconds = http.client.HTTPConnection("127.0.0.1", ours.port), []
        uploading = pool.submit(ours.post, "Book", [body])
        while not uploading.done():
            seconds.append(
                _timed(connection, "POST", f"{ours.api.entity('Author')}/records", {"GUIDAuthor": len(seconds)})
            )
            time.sleep(0.02)
    return {"the slowest small POST, as a share of an upload of 100,000": max(seconds) / uploading.result()}


def archive(arena):
    """Events of about 270 bytes come one to a request. The database is compared with one that keeps none."""
    mapping = {"Entity": "Book", "GUIDTemplate": "{~D:Record.GUIDBook~}", "Mappings": {"Title": "{~D:Record.Title~}"}}
    stored, count = {}, 3000
    for days in (0, 7):
        with arena.ours(arena.meadow.url, Events=[mapping], EventDays=days) as ours:
            for n in range(count):
                ours.api.http.post("/v1/systems/default/events", json=book(n)).raise_for_status()
            stored[days] = ours.stored_bytes()
            if days:
                started = time.perf_counter()
                replay = ours.api.http.post("/v1/systems/default/events/replay?state=all").json()["replay"]
                assert ours.api.wait(replay)["counts"]["updated"] == count
                seconds = time.perf_counter() - started
    return {"bytes for each kept event": (stored[7] - stored[0]) / count, "events replayed a second": count / seconds}


def preview(arena):
    arena.meadow.reset()

    def seconds(**config):
        with arena.ours(arena.meadow.url, **config) as ours:
            timed = []
            for _ in range(5):
                started = time.perf_counter()
                run = ours.api.post("Book", [book(-n) for n in range(1, 11)], dry_run=True)["run"]
                timed.append(time.perf_counter() - started)
                assert run["counts"]["created"] == 10 and run["entities"][0]["samples"][0]["GUIDBook"].startswith(
                    PREFIX
                )
        return statistics.median(timed)

    empty = seconds()
    return {
        "ten records beside a million mapped, times an empty map": seconds(DatabaseURL=arena.million_row_map) / empty,
        "ten records beside an empty map, ms": empty * 1000,
    }
