"""Databases as a release wrote them, with the Meadow and the clone that they describe.

`python -m tests.release.stored FORMAT CHECKOUT` writes a format's files again. Format 1 needs a checkout of commit
b20a44c, and format 2 one of 9b018a3.
"""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from tests.lab.bridge import ROOT, BridgeProcess, counts
from tests.lab.meadow import MODEL, RealMeadow
from tests.lab.postgres import PG_CTL, Postgres
from tests.lab.proxy import Hold, Proxy
from tests.release import format_2

LONG_KEY = "a key that is far too long for the column of a product's GUID"
ROUNDED_KEY = "820982911946154500"
RECEIPT = {"content": b'{"GUIDAuthor": "receipt", "Name": "first"}', "headers": {"Idempotency-Key": "kept"}}


def to_lab(request):
    """Hashes and checkpoints depend on Meadow's URL, so the configured one is fixed, and this gives the real one."""
    request.url = request.url.copy_with(host="127.0.0.1", port=int(os.environ["MEADOW_PORT"]))


def configuration(number, database_url, folder):
    shared = {
        "DatabaseURL": database_url,
        "Meadow": {
            "ServerURL": "http://meadow.invalid/1.0/",
            "PrepareRequest": "tests.release.stored:to_lab",
            "SettleTime": 300,
            "Concurrency": 1,
        },
        "RetentionDays": 100_000,
        "Destination": {"URL": f"sqlite:///{folder}/clone.db"},
        "Sync": {"SyncEntityList": ["Book"]},
        "Mappings": {
            "shop": {"Entity": "Category", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
        },
        "Systems": {
            "default": {
                "Entities": {"Customer": {"MaxDeleteFraction": 0.5}, "OrderLine": {"KeyFields": ["order.id", "line"]}}
            },
            "crm": {"RecordThresholdForBulkUpsert": 0, "BulkUpsertBatchSize": 2},
        },
    }
    return shared | (format_2.SETTINGS if number == 2 else {})


def _file(number, database_url):
    return Path(__file__).with_name(f"format-{number}") / f"{urlsplit(database_url).scheme}.json.gz"


def restore(number, database_url, folder, lab):
    """Fill an empty database, an empty Meadow and the clone's file."""
    kind = urlsplit(database_url).scheme
    stored = json.loads(gzip.decompress(_file(number, database_url).read_bytes()))
    for entity, rows in stored["meadow"].items():
        for row in rows:
            lab.sql(f"INSERT INTO `{entity}` VALUES ({', '.join(['%s'] * len(row))})", *row.values())
    scripts = {f"{folder}/clone.db": stored["clone"]}
    if kind == "sqlite":
        scripts[database_url.removeprefix("sqlite:///")] = stored["bridge"]
    else:
        psql = [_postgres_program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", database_url]
        subprocess.run(psql, input=stored["bridge"], text=True, check=True, stdout=subprocess.DEVNULL)
    for file, script in scripts.items():
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(script)


def _postgres_program(name):
    return Path(PG_CTL).with_name(name)


def _fill_format_1(service, lab, proxy):
    api, crm = service.api, service.api.of("crm")
    api.deliver("Book", [{"GUIDBook": n, "Title": f"Book {n}"} for n in range(3)])
    lab.sql("UPDATE Book SET UpdateDate = '2020-01-02 03:04:05'")
    assert counts(api.run(kind="clone")) == {"created": 3}
    api.post("Customer", [{"GUIDCustomer": key, "Name": key} for key in ("a", "A", "b", "c", "d")])
    api.post("Product", {"GUIDProduct": LONG_KEY, "Name": "Kettle"})
    api.post("Category", {"id": 820982911946154508, "name": "rounded"}, mapping="shop")
    api.deliver("OrderLine", {"order": {"id": 7}, "line": 1, "Quantity": 1, "GUIDProduct": LONG_KEY})
    api.post("Customer", [{"GUIDCustomer": key, "Deleted": True} for key in "bcd"])
    orders = [{"GUIDOrder": "waiting", "GUIDCustomer": "late"}, {"GUIDOrder": "failed", "Total": "?", "Status": "kept"}]
    assert counts(api.deliver("Order", orders)) == {"waiting": 4, "failed": 1}
    api.post("OrderLine", {"order": {"id": 7}, "line": 2, "Quantity": 2, "GUIDProduct": LONG_KEY})
    assert api.http.post(f"{api.entity('Author')}/records", **RECEIPT).status_code == 202
    api.post("Author", {"GUIDAuthor": "receipt", "Name": "second"})

    hold, before = Hold(after=True), len(proxy.writes)
    proxy.once(lambda call: len(proxy.writes) == before + 2, hold)
    crm.post("Coupon", [{"GUIDCoupon": n, "Code": f"C{n}"} for n in range(6)], run=True)
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()


def _dump(database_url):
    if database_url.startswith("postgresql"):
        return subprocess.check_output([_postgres_program("pg_dump"), "--no-owner", database_url], text=True)
    with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
        return "\n".join(connection.iterdump())


def _write(number, checkout, database_url, folder, lab):
    lab.reset()
    with Proxy(lab.url).running() as proxy:
        variables = {"MEADOW_PORT": str(urlsplit(proxy.url).port), "PYTHONPATH": f"{checkout}{os.pathsep}{ROOT}"}
        with BridgeProcess(folder, configuration(number, database_url, folder), **variables) as service:
            (format_2.fill if number == 2 else _fill_format_1)(service, lab, proxy)
    stored = {
        "bridge": _dump(database_url),
        "clone": _dump(f"sqlite:///{folder}/clone.db"),
        "meadow": {entity: lab.rows(entity) for entity in MODEL},
    }
    packed = gzip.compress(json.dumps(stored, default=str, indent=1).encode(), mtime=0)
    _file(number, database_url).write_bytes(packed)


if __name__ == "__main__":
    with RealMeadow() as meadow, Postgres() as postgres:
        for url in ("sqlite:///{}/bridge.db", postgres.new_database()):
            with tempfile.TemporaryDirectory() as scratch:
                _write(int(sys.argv[1]), Path(sys.argv[2]).resolve(), url.format(scratch), scratch, meadow)
