"""One round of each piece of work. Each checks Meadow's tables afterwards, and returns its figures."""

import http.client
import json
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.benchmark.contestants import PREFIX, bodies, book, check
from tests.benchmark.latency import archive, latency, preview, upload
from tests.benchmark.reading import formulas, sources
from tests.clone.copies import Copy, add_books
from tests.lab.bridge import counts
from tests.lab.typed_rows import BILLING, BY_EMAIL, codes, customer, ids, live, type_in

BOOKS = [book(n) for n in range(10_000)]


def load(arena):
    meadow, changed = arena.meadow, [book(n, edition=int(n % 100 == 0)) for n in range(len(BOOKS))]
    meadow.reset()
    original = arena.original(meadow.url, Book=BOOKS)
    original_again = arena.original(meadow.url, Book=changed)
    check(meadow, changed)
    meadow.reset()
    ceiling = arena.ready_made(meadow, BOOKS)
    meadow.reset()
    with arena.ours(meadow.url) as ours:
        first = ours.load(Book=BOOKS)
        check(meadow, BOOKS)
        again = ours.load(Book=changed)
    check(meadow, changed)
    return {
        "first load, times the original": original / first,
        "first load, share of Meadow's ceiling": ceiling / first,
        "first load, records a second": len(BOOKS) / first,
        "again with 1% changed, times the original": original_again / again,
        "again with 1% changed, seconds": again,
    }


def create(arena):
    figures = {}
    for name, meadow, books in (("", arena.meadow, BOOKS), (" with no GUID index", arena.unindexed, BOOKS[:4000])):
        seconds = []
        for bulk_create in (False, True):
            meadow.reset()
            with arena.ours(meadow.url, BulkCreate=bulk_create) as ours:
                seconds.append(ours.load(Book=books))
            check(meadow, books)
        figures[f"BulkCreate{name}, times as fast"] = seconds[0] / seconds[1]
        if meadow is arena.meadow:
            meadow.reset()
            figures["BulkCreate, times the original"] = arena.original(meadow.url, Book=books) / seconds[1]
            check(meadow, books)
    return figures


def distant(arena):
    meadow, books = arena.meadow, BOOKS[:500]
    meadow.reset()
    original = arena.original(arena.distant_url, Book=books)
    check(meadow, books)
    meadow.reset()
    with arena.ours(arena.distant_url) as ours:
        seconds = ours.load(Book=books)
    check(meadow, books)
    return {"500 books 20 ms away, times the original": original / seconds}


def unindexed(arena):
    meadow = arena.unindexed
    first, second, third, fourth = ([book(n, edition) for n in range(5000)] for edition in range(4))
    meadow.reset()
    with arena.ours(meadow.url) as ours:
        ours.load(Book=first)
        by_guid = arena.ready_made(meadow, second)
        check(meadow, second)
        row_ids = {row["GUIDBook"]: row["IDBook"] for row in meadow.sql("SELECT GUIDBook, IDBook FROM Book")}
        by_id = arena.ready_made(meadow, [item | {"IDBook": row_ids[PREFIX + item["GUIDBook"]]} for item in third])
        check(meadow, third)
        seconds = ours.load(Book=fourth)
    check(meadow, fourth)
    return {
        "5,000 updates, times ready-made batches by GUID": by_guid / seconds,
        "control: ready-made batches by ID, likewise": by_guid / by_id,
    }


def ingest(arena):
    arena.meadow.reset()
    ceiling = len(BOOKS) / arena.ready_made(arena.meadow, BOOKS)
    batches, singles = bodies([book(n) for n in range(50_000)]), [json.dumps(book(-n)).encode() for n in range(1, 3001)]
    figures = {}
    for name, config in [("SQLite", {}), ("PostgreSQL", {"DatabaseURL": arena.postgres.new_database()})]:
        with arena.ours(arena.meadow.url, **config) as ours:
            rate = 50_000 / ours.post("Book", batches)
            figures[f"{name}, times Meadow's ceiling"], figures[f"{name}, records a second"] = rate / ceiling, rate
            figures[f"{name}, single posts a second from 32 clients"] = len(singles) / ours.post(
                "Book", singles, clients=32
            )
            assert ours.api.overview("Book")["pending"] == 53_000
    return figures


def _scaled(arena, number):
    measured = []
    for size in (len(BOOKS), number):
        books = [book(n) for n in range(size)]
        arena.meadow.reset()
        with arena.ours(arena.meadow.url) as ours:
            measured.append((ours.load(Book=books), ours.peak_megabytes()))
        check(arena.meadow, books)
    (small_seconds, small_peak), (seconds, peak) = measured
    return {
        f"{number:,} against 10,000: time": seconds / small_seconds,
        f"{number:,} against 10,000: peak memory": peak / small_peak,
        f"{number:,}: peak megabytes": peak,
    }


def scale(arena):
    return _scaled(arena, 100_000)


def million(arena):
    return _scaled(arena, 1_000_000)


def heavy(arena):
    arena.meadow.reset()
    with arena.ours(arena.meadow.url) as ours:
        for start in range(0, 200, 20):
            ours.api.post(
                "Customer",
                [{"GUIDCustomer": n, "Preferences": {"blob": "x" * 10**6}} for n in range(start, start + 20)],
            )
        assert ours.api.run()["state"] == "succeeded"
        peak = ours.peak_megabytes()
    assert arena.meadow.sql("SELECT count(*) AS n FROM Customer WHERE length(Preferences) > 1e6") == [{"n": 200}]
    return {"200 records of 1 MB: peak megabytes": peak}


def stored(arena):
    figures, edited = {}, [book(n, edition=1) for n in range(len(BOOKS))]
    for name, config in [("default", {}), ("KeepRecords false", {"KeepRecords": False})]:
        arena.meadow.reset()
        with arena.ours(arena.meadow.url, **config) as ours:
            empty = ours.stored_bytes()
            ours.load(Book=BOOKS)
            first = ours.stored_bytes()
            ours.load(Book=edited)
            figures[f"{name}, bytes a new record"] = (first - empty) / len(BOOKS)
            figures[f"{name}, bytes an update"] = (ours.stored_bytes() - first) / len(BOOKS)
        check(arena.meadow, edited)
    return figures


def _p99(port, run, going):
    connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
    while True:
        started = time.perf_counter()
        connection.request("GET", f"/v1/runs/{run['id']}")
        reply = connection.getresponse().read()
        seconds.append(time.perf_counter() - started)
        if not going(json.loads(reply), len(seconds)):
            return statistics.quantiles(seconds, n=100)[98] * 1000
        time.sleep(0.02)


def polling(arena):
    url, books = arena.million_row_map, [book(n) for n in range(20_000)]
    arena.meadow.reset()
    with arena.ours(arena.meadow.url, DatabaseURL=url) as ours:
        ours.post("Book", bodies(books))
        run = ours.api.start(force=True)
        loaded = _p99(ours.port, run, lambda reply, _: reply["state"] in ("queued", "running"))
        idle = _p99(ours.port, run, lambda _, count: count < 500)
        check(arena.meadow, books)
        arena.meadow.reset()
        with ThreadPoolExecutor(1) as pool:  # What it costs merely to share the cores with a busy Meadow.
            loading = pool.submit(arena.ready_made, arena.meadow, books)
            beside = _p99(ours.port, run, lambda *_: not loading.done())
            loading.result()
    return {
        "p99 during a load, times the idle p99": loaded / idle,
        "p99 during a load, ms": loaded,
        "idle p99, ms": idle,
        "control: p99 while another client loads Meadow, times": beside / idle,
    }


def linked(arena):
    meadow = arena.meadow
    records = {
        "Author": [{"GUIDAuthor": f"Author_{n}", "Name": f"Author {n}"} for n in range(2000)],
        "Book": BOOKS[:4000],
        "BookAuthorJoin": [
            {"GUIDBookAuthorJoin": f"Join_{n}", "GUIDBook": f"Book_{n}", "GUIDAuthor": f"Author_{n // 2}"}
            for n in range(4000)
        ],
    }
    meadow.reset()
    original = arena.original(meadow.url, **records)
    meadow.reset()
    with arena.ours(meadow.url) as ours:
        seconds = ours.load(**records)
        pairs = meadow.sql(
            "SELECT GUIDBook, Name FROM BookAuthorJoin JOIN Book USING (IDBook) JOIN Author USING (IDAuthor)"
        )
        assert Counter(tuple(pair.values()) for pair in pairs) == Counter(
            (f"{PREFIX}Book_{n}", f"Author {n // 2}") for n in range(4000)
        )
        deleting = ours.load(Book=[{"GUIDBook": f"Book_{n}", "Deleted": True} for n in range(2000)])
    check(meadow, BOOKS[2000:4000])
    return {
        "three entities, times the original": original / seconds,
        "three entities, records a second": 10_000 / seconds,
        "deletes a second": 2000 / deleting,
    }


def matching(arena):
    """Of 5,000 typed-in customers, a tenth have no email, a tenth share theirs in pairs, and half are in capitals."""
    meadow, emails = arena.meadow, [f"person.{n}@example.com" for n in range(10_000)]
    typed = ["" if n % 10 == 0 else emails[n - n % 20 + 1 if n % 10 == 1 else n] for n in range(5000)]
    crm = [customer(n, "" if n % 100 == 99 else emails[n - (n % 100 == 98)], Name=f"N{n}") for n in range(10_000)]
    ambiguous = {str(n) for n in range(1, 5000, 20)}
    taken = {str(n) for n in range(98, 10_000, 100)}

    def timed(ours, records):
        payloads, started = bodies(records), time.perf_counter()
        ours.post("Customer", payloads)
        return ours.api.run(), time.perf_counter() - started

    def fill():
        meadow.reset()
        type_in(meadow, "Customer", *({"Email": email.upper() if n % 2 else email} for n, email in enumerate(typed)))

    fill()
    with arena.ours(meadow.url) as ours:
        _, plain = timed(ours, crm)
    fill()
    with arena.ours(meadow.url, Systems=BY_EMAIL["Systems"] | {"billing": BILLING}) as ours:
        run, seconds = timed(ours, crm)
        expected = [(key, "ambiguous_match") for key in ambiguous] + [(key, "match_taken") for key in taken]
        assert codes(ours.api, run) == sorted(expected)
        repeated = Counter(email.lower() for (email,) in live(meadow, "Email") if email)
        assert {email for email, count in repeated.items() if count > 1} == {emails[int(key)] for key in ambiguous}
        before, mapped = meadow.rows("Customer"), {row_id: key for key, row_id in ids(ours.api).items()}
        ours.api = ours.api.of("billing")
        run, billing = timed(ours, [customer(n, "billing@example.com", Name="?", Tier=f"T{n}") for n in range(10_000)])
        assert counts(run) == {"updated": len(mapped), "waiting": len(expected)}
    for old, new in zip(before, meadow.rows("Customer"), strict=True):
        key = mapped.get(old["IDCustomer"])
        assert new == old | ({"Tier": f"T{key}", "UpdateDate": new["UpdateDate"]} if key else {})
    return {
        "10,000 into 5,000 typed in, times a plain load": seconds / plain,
        "a second system's column, likewise": billing / plain,
    }


def snapshot(arena):
    books = [book(n) for n in range(50_000)]
    body = json.dumps(books).encode()
    arena.meadow.reset()
    with arena.ours(arena.meadow.url) as ours:
        ours.load(Book=books)

        def again(**params):
            started = time.perf_counter()
            assert counts(ours.api.wait(ours.api.post("Book", body, run=True, **params)["run"])) == {
                "unchanged": 50_000
            }
            return time.perf_counter() - started

        again()  # The first pays for compiling its SQL.
        plain, whole = again(), again(snapshot=True)
    check(arena.meadow, books)
    return {"50,000 unchanged books, times a plain repost": whole / plain}


def snapshot_memory(arena):
    """Closing a snapshot needs no Meadow, so the keys stay buffered, and the second snapshot lacks one in a hundred."""
    peaks = []
    for size in (50_000, 1_000_000):
        with arena.ours(arena.meadow.url) as ours:
            for wanted in (range(size), [n for n in range(size) if n % 100]):
                path = f"{ours.api.entity('Book')}/snapshots"
                snapshot_id = ours.api.http.post(path).json()["id"]
                for body in bodies([{"GUIDBook": n} for n in wanted], 10_000):
                    ours.api.post("Book", body, snapshot=snapshot_id)
                assert ours.api.http.post(f"{path}/{snapshot_id}/close").json()["removed"] == size - len(wanted)
            peaks.append(ours.peak_megabytes())
    return {"1,000,000 keys against 50,000: peak memory": peaks[1] / peaks[0], "1,000,000: peak megabytes": peaks[1]}


def clone(arena):
    meadow, rows, figures = arena.meadow, 100_000, {}
    meadow.reset()
    add_books(meadow, rows)
    with tempfile.TemporaryDirectory() as folder:
        for name, url in [("SQLite", f"sqlite:///{folder}/clone.db"), ("PostgreSQL", arena.postgres.new_database())]:
            with Copy(url, meadow) as copy, arena.ours(meadow.url, **copy.config("Book", PageSize=1000)) as ours:
                figures[f"{name}, Initial, rows a second"] = rows / ours.run(kind="clone")
                copy.assert_equal("Book")
                figures[f"{name}, Ongoing with no changes, seconds"] = ours.run(kind="clone")
                figures[f"{name}, TrueUp, rows a second"] = rows / ours.run(kind="clone", force=True)
                figures[f"{name}, peak megabytes"] = ours.peak_megabytes()
    return figures


def revert(arena):
    """Each run is timed from its start to its end, without its posts."""
    figures, peaks = {}, []
    for size, kind in ((10_000, "creates"), (100_000, "creates"), (100_000, "updates")):
        arena.meadow.reset()
        editions = [[book(n, edition) for n in range(size)] for edition in range(1 + (kind == "updates"))]
        with arena.ours(arena.meadow.url) as ours:
            for books in editions:
                ours.post("Book", bodies(books))
                seconds = ours.run()
            run_id = ours.api.get("/v1/runs", limit=1)["items"][0]["id"]
            figures[f"revert of {size:,} {kind}, times its run"] = ours.run(kind="revert", run=run_id) / seconds
            check(arena.meadow, editions[0] if kind == "updates" else [])
            peaks.append(ours.peak_megabytes())
    return figures | {"100,000 against 10,000: peak memory": peaks[1] / peaks[0], "peak megabytes": max(peaks)}


ALL = (load, distant, unindexed, ingest, scale, million, heavy, stored, polling, linked, matching, clone)
ALL += (snapshot, snapshot_memory, latency, upload, preview, create, revert, formulas, sources, archive)
