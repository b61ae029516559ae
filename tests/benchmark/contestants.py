"""The three ways into Meadow that are timed: ours, the original's, and ready-made batches."""

import http.client
import json
import re
import sqlite3
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from app.store import Database, entities
from app.store.engine.migrate import migrate
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
from tests.lab import meadow as real
from tests.lab.bridge import BridgeProcess
from tests.lab.postgres import Postgres
from tests.lab.processes import free_port, spawn

PREFIX = "INTG-DEF-E-Book-"


def book(number, edition=0):
    return {
        "GUIDBook": f"Book_{number}",
        "Title": f"The Made-Up Book Number {number}, Edition {edition}",
        "Language": "eng",
        "PublicationYear": str(1900 + number % 120),
        "ISBN": str(439023483 + number),
        "Genre": "Unknown",
        "Type": "Book",
        "ImageURL": f"https://images.example.com/books/1447303603m/{2767052 + number}.jpg",
    }


def bodies(records, size=1000):
    return [json.dumps(records[start : start + size]).encode() for start in range(0, len(records), size)]


def send_all(port, method, path, payloads, clients):
    """Seconds to send `payloads`, with a client light enough to leave the cores to the servers."""
    local = threading.local()

    def send(payload):
        if not hasattr(local, "connection"):
            local.connection = http.client.HTTPConnection("127.0.0.1", port)
        local.connection.request(method, path, payload, {"Content-Type": "application/json"})
        response = local.connection.getresponse()
        assert response.read() and response.status < 300

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send, payloads))
    return time.perf_counter() - started


class Ours(BridgeProcess):
    def post(self, entity, payloads, clients=1):
        return send_all(self.port, "POST", f"{self.api.entity(entity)}/records", payloads, clients)

    def load(self, **records):
        """Seconds from the first POST to the end of the run."""
        ready = {entity: bodies(batch) for entity, batch in records.items()}
        started = time.perf_counter()
        for entity, payloads in ready.items():
            self.post(entity, payloads)
        self.run()
        return time.perf_counter() - started

    def run(self, **request):
        started = time.perf_counter()
        run = self.api.run(**request)
        seconds = time.perf_counter() - started
        assert run["state"] == "succeeded", run
        return seconds

    def stored_bytes(self):
        """Of SQLite's pages that are in use."""
        with closing(sqlite3.connect(self.folder / "meadow-bridge.db")) as database:
            used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
            return database.execute(f"{used}, pragma_page_size").fetchone()[0]

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


class Arena:
    def __init__(self, stack):
        self._stack = stack

    @cached_property
    def meadow(self):
        return self._warmed(real.RealMeadow())

    @cached_property
    def unindexed(self):
        return self._warmed(real.RealMeadow(no_guid_index=True))

    @cached_property
    def postgres(self):
        return self._stack.enter_context(Postgres())

    @cached_property
    def distant_url(self):
        port = free_port()
        spawn(self._stack, ["node", Path(__file__).with_name("delay.js"), str(port), str(self.meadow.port), "20"], port)
        return f"http://127.0.0.1:{port}/1.0/"

    def relay(self):
        port, script = free_port(), Path(__file__).with_name("relay.js")
        process = spawn(self._stack, ["node", script, str(port), str(self.meadow.port)], port, stdout=subprocess.PIPE)
        return f"http://127.0.0.1:{port}/1.0/", process

    @cached_property
    def million_row_map(self):
        """The URL of a database. Polling needs the rows in our map only, so they are not delivered."""
        url = f"sqlite:///{self._stack.enter_context(tempfile.TemporaryDirectory())}/bridge.db"
        with closing(Database(url)) as database:
            migrate(database)
            with database.writing("default") as connection:
                entity = entities.create(connection, "default", "Book", [])
                for start in range(0, 1_000_000, 5000):
                    numbers = range(start, start + 5000)
                    guid_map.save(
                        connection, entity, [Entry(f"Old_{n}", f"{PREFIX}Old_{n}", 10**7 + n) for n in numbers]
                    )
        return url

    @contextmanager
    def ours(self, url, **config):
        """A fresh service with default settings."""
        with tempfile.TemporaryDirectory() as folder, Ours(folder, {"Meadow": {"ServerURL": url}, **config}) as service:
            service.api.get("/v1/systems")
            yield service

    def original(self, url, **records):
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(records, file)
            file.flush()
            return float(
                subprocess.check_output(
                    ["node", "original.js", url, file.name, "--repair-bulk-route"], cwd=real.installed()
                )
            )

    def ready_made(self, meadow, books):
        """Meadow's ceiling: batches of 100, eight in flight, by GUID alone unless the books have their IDs."""
        marshaled = [record | {"GUIDBook": PREFIX + record["GUIDBook"]} for record in books]
        return send_all(meadow.port, "PUT", "/1.0/Book/Upserts", bodies(marshaled, 100), 8)

    def _warmed(self, meadow):
        self._stack.enter_context(meadow)
        self.ready_made(meadow, list(map(book, range(3000))))
        return meadow


def check(meadow, books):
    stored = sorted(
        (row["GUIDBook"], row["Title"]) for row in meadow.sql("SELECT GUIDBook, Title FROM Book WHERE NOT Deleted")
    )
    assert stored == sorted((PREFIX + record["GUIDBook"], record["Title"]) for record in books)
