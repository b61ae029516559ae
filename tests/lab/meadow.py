"""A throwaway real Meadow on loopback. It needs node, npm and MariaDB's programs (Debian: mariadb-server).

`./run lab` serves one until it is interrupted.
"""

import argparse
import getpass
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path

import pymysql
from filelock import FileLock

from tests.lab.processes import QUIET, free_port, spawn

HERE = Path(__file__).resolve().parent
MODEL = json.loads((HERE / "model.json").read_text())
ORIGINAL_RELEASE = "meadow-integration@1.0.24"
MARIADB = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


def missing():
    """Why a real Meadow cannot be started here, if it cannot."""
    programs = {"mariadbd": MARIADB, **{name: shutil.which(name) for name in ("node", "npm", "mariadb-install-db")}}
    absent = [name for name, path in programs.items() if not path]
    return f"a real Meadow needs {', '.join(absent)}" if absent else None


def cache_folder(files):
    """One for each content of these files."""
    version = sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:12]
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "meadow-bridge-lab" / version
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def installed():
    """The Meadow packages and the original adapter, in the user's cache."""
    files = [HERE / name for name in ("package.json", "model.json", "server.js", "original.js")]
    folder = cache_folder(files)
    with FileLock(folder / "lock"):
        if not (folder / "package").exists():
            for file in files:
                shutil.copy(file, folder)
            subprocess.run(["npm", "install", "--ignore-scripts", "--silent"], cwd=folder, check=True)
            # Only its adapter is wanted, not the dependencies of its user interface.
            packed = subprocess.check_output(["npm", "pack", "--silent", ORIGINAL_RELEASE], cwd=folder, text=True)
            subprocess.run(["tar", "xzf", packed.strip(), "package/source"], cwd=folder, check=True)
    return folder


class MariaDB(ExitStack):
    """With an empty database named meadow."""

    def __enter__(self):
        self.db_port, self._folder = free_port(), self.enter_context(tempfile.TemporaryDirectory())
        self._db_options = ["--no-defaults", f"--datadir={self._folder}/data", f"--user={getpass.getuser()}"]
        self._db_options.append(f"--tmpdir={self._folder}")  # At its start, MariaDB clears others' temporary tables.
        try:
            open_root = "--auth-root-authentication-method=normal"
            subprocess.run(["mariadb-install-db", *self._db_options, open_root], check=True, **QUIET)
            self.start_database()
            self.sql("CREATE DATABASE meadow", database="mysql")
            self.start_server()
        except BaseException:
            self.close()
            raise
        return self

    def start_server(self):
        """Of whatever uses the database."""

    def start_database(self):
        network = [f"--port={self.db_port}", "--bind-address=127.0.0.1", f"--socket={self._folder}/socket"]
        no_fsync = "--innodb-flush-log-at-trx-commit=0"  # Keeps a noisy disk out of the benchmarks.
        self.database = spawn(self, [MARIADB, *self._db_options, *network, no_fsync], self.db_port, **QUIET)

    def stop_database(self):
        self.database.terminate()
        self.database.wait()

    def sql(self, statement, *values, database="meadow"):
        """Rows as dicts, straight from Meadow's own database."""
        options = {"user": "root", "database": database, "autocommit": True, "cursorclass": pymysql.cursors.DictCursor}
        with closing(pymysql.connect(host="127.0.0.1", port=self.db_port, ssl_disabled=True, **options)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())


class RealMeadow(MariaDB):
    """Options become LAB_* variables of server.js: login="user:pw", login_ttl_ms, no_guid_index, bare_schema."""

    def __init__(self, port=None, **options):
        super().__init__()
        self._zone = "UTC"
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/1.0/"
        self._options = {f"LAB_{name.upper()}": str(value) for name, value in options.items() if value}

    def start_server(self):
        ports = {"LAB_PORT": str(self.port), "LAB_DB_PORT": str(self.db_port)}
        env = {**os.environ, "TZ": self._zone, **ports, **self._options}
        self.server = spawn(
            self, ["node", "--no-deprecation", "server.js"], self.port, cwd=installed(), env=env, **QUIET
        )

    def kill_server(self):
        self.server.kill()
        self.server.wait()

    @contextmanager
    def in_zone(self, zone):
        """Meadow's host has that time zone meanwhile."""
        self.kill_server()
        self._zone = zone
        self.start_server()
        try:
            yield
        finally:
            self.kill_server()
            self._zone = "UTC"

    def rows(self, entity):
        return self.sql(f"SELECT * FROM `{entity}` ORDER BY ID{entity}")

    def reset(self):
        if self.database.poll() is not None:
            self.start_database()
        if self.server.poll() is not None:
            self.start_server()
        # A table that a test has emptied has still used up IDs.
        used = "SELECT table_name AS entity FROM information_schema.tables WHERE table_schema = DATABASE()"
        filled = (f"(SELECT '{entity}' FROM `{entity}` LIMIT 1)" for entity in MODEL)
        for row in self.sql(" UNION ".join([f"{used} AND auto_increment > 1", *filled])):
            if row["entity"] in MODEL:
                self.sql(f"TRUNCATE `{row['entity']}`")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./run lab", description=__doc__)
    parser.add_argument("--port", type=int, default=8086, help="default: 8086")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with RealMeadow(parser.parse_args().port) as meadow:
        print(f"Meadow at {meadow.url}, its database on port {meadow.db_port}", flush=True)
        meadow.server.wait()
