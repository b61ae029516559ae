"""The cost of formulas, and the memory that reading a source takes. Neither needs Meadow."""

import gzip
import io
import json
import os
import sqlite3
import subprocess
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from app.files.reading import read_rows
from app.files.sources import Source
from app.mapping.cascade import compile_mapping
from app.mapping.transform import Transform
from tests.lab.bridge import COMMAND, environment

FORMULAS = {
    "Name": 'CONCAT(TRIM(Record.first), " ", UPPER(Record.last))',
    "Tier": 'LOOKUP("tier", Record.code)',
    "Active": "Record.price * 2 > 100",
    "Total": "ROUND(Record.price * Record.quantity, 2)",
    "Email": "COALESCE(Record.email, Record.last)",
}
TEMPLATES = {
    "Name": "{~D:Record.first~} {~D:Record.last~}",
    "Tier": "{~D:Record.code~}",
    "Active": "{~D:Record.quantity~}",
    "Total": "{~D:Record.price~}",
    "Email": "{~D:Record.email~}",
}
CUSTOMER = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}"}


def formulas(arena):
    """From the bytes of a CSV file to records, and no further, which would hide the difference."""
    rows = 100_000
    lines = (f"{n},Ann {n},Lee,G,{n % 90}.25,{n % 7},a{n}@example.com\n" for n in range(rows))
    content = f"id,first,last,code,price,quantity,email\n{''.join(lines)}".encode()

    def seconds(fields):
        mapping = compile_mapping(CUSTOMER | {"Mappings": fields, "Lookups": {"tier": {"G": "gold"}}})
        started = time.perf_counter()
        made = Transform([mapping]).records(read_rows(Source(io.BytesIO(content), "csv")))
        assert sum(len(record.record) for record in made) == 6 * rows
        return time.perf_counter() - started

    plain, computed = seconds(TEMPLATES), seconds({name: {"Formula": text} for name, text in FORMULAS.items()})
    return {"five formulas, times five templates": computed / plain, "rows a second with formulas": rows / computed}


def _write_sources(folder, rows):
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT)")
        database.executemany("INSERT INTO people VALUES (?, ?)", ((n, f"Person {n}") for n in range(rows)))
    with gzip.open(folder / "people.xml.gz", "wt") as file:
        file.writelines(
            ("<all>", *(f'<person id="{n}"><name>Person {n}</name></person>\n' for n in range(rows)), "</all>")
        )
    with zipfile.ZipFile(folder / "shop.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("people.txt", "".join(f"{n:<8}Person {n:<13}\n" for n in range(rows)))


def _peak_megabytes(folder, *arguments):
    """The key of the first row is empty, so the push reads and checks every row, and then stores none."""
    process = subprocess.Popen(
        [*COMMAND, "push", "--snapshot", *arguments], cwd=folder, env=environment(), stderr=subprocess.PIPE
    )
    said = process.stderr.read().decode()
    _, _, usage = os.wait4(process.pid, 0)
    assert "1 of the records cannot be accepted" in said, said
    return usage.ru_maxrss / 1024


def sources(arena):
    mapping = CUSTOMER | {"From": "people", "Mappings": {"Name": "{~D:Record.name~}"}}
    mapping["GUIDTemplate"] = {"Formula": 'Record.id > 0 ? Record.id :: ""'}
    kinds = {
        "database": ["sqlite:///shop.db"],
        "XML": ["people.xml.gz"],
        "zip": ["shop.zip", "--widths", "id:8,name:20"],
    }
    peaks = {}
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as name:
            with ProcessPoolExecutor(1) as writer:  # A child's peak starts at this process's, which must stay low.
                writer.submit(_write_sources, folder := Path(name), rows).result()
            (folder / ".meadow.config.json").write_text(json.dumps({"Mappings": {"people": mapping}}))
            for kind, arguments in kinds.items():
                peaks[f"{kind} of {rows:,} rows, peak megabytes"] = _peak_megabytes(folder, *arguments)
    return peaks
