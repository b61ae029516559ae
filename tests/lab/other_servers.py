"""Real Meadows of other releases, and on other databases. Each has a folder in `others/`."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import psycopg
from filelock import FileLock
from psycopg.rows import dict_row

from tests.lab import meadow as real
from tests.lab import postgres
from tests.lab.processes import QUIET, free_port, spawn

_SOURCES = real.HERE / "others"


def missing(name):
    """Why that server cannot be started here, if it cannot."""
    programs = {"v2": ["micromamba"], "sqlite": ["make", "g++"]}.get(name, [])
    absent = [program for program in programs if not shutil.which(program)]
    if absent:
        return f"the Meadow {name} needs {', '.join(absent)}"
    return real.missing() or (postgres.missing() if name == "postgresql" else None)


@cache
def installed(name):
    files = [*_SOURCES.glob("*.js"), real.HERE / "model.json"]
    home = real.cache_folder([*files, *(_SOURCES / name).iterdir()])
    folder = home / name
    with FileLock(home / "lock"):
        if not (folder / "installed").exists():
            shutil.copytree(_SOURCES / name, folder, dirs_exist_ok=True)
            for file in files:
                shutil.copy(file, home)
            subprocess.run(["npm", "install", "--ignore-scripts", "--silent"], cwd=folder, check=True)
            if name == "sqlite":
                _compile_sqlite(folder)
            if name == "v2":  # On later versions of Node, its restify answers 444 to every request with a body.
                create = [
                    "micromamba",
                    "create",
                    "--yes",
                    "--prefix",
                    folder / "node14",
                    "-c",
                    "conda-forge",
                    "nodejs=14",
                ]
                subprocess.run(create, check=True, **QUIET)
            (folder / "installed").touch()
    return folder


def _compile_sqlite(folder):
    """Against the installed Node's headers, so that nothing is downloaded, and unoptimised, which is quicker."""
    prefix = Path(shutil.which("node")).resolve().parents[1]
    options = {
        "npm_config_nodedir": str(prefix),
        "npm_config_build_from_source": "true",
        "CFLAGS": "-O0",
        "CXXFLAGS": "-O0",
    }
    subprocess.run(["npm", "rebuild", "better-sqlite3"], cwd=folder, env=os.environ | options, check=True, **QUIET)


class OtherMeadow(ExitStack):
    """`settings` become variables of its server.js. In `sql`, names stand in double quotes, whatever the database."""

    def __init__(self, name, **settings):
        super().__init__()
        self.name, self.port, self._settings = name, free_port(), settings
        self.url = f"http://127.0.0.1:{self.port}/1.0/"
        self.database = {"postgresql": _PostgreSQL, "sqlite": _SQLite}.get(name, _MariaDB)()

    def __enter__(self):
        try:
            self.enter_context(self.database)
            self.start_server()
        except BaseException:
            self.close()
            raise
        return self

    def start_server(self):
        folder = installed(self.name)
        node = folder / "node14/bin/node" if self.name == "v2" else "node"
        settings = {"TZ": "UTC", "PORT": self.port, **self.database.settings, **self._settings}
        env = os.environ | {name: str(value) for name, value in settings.items()}
        self.server = spawn(self, [node, "--no-deprecation", "server.js"], self.port, cwd=folder, env=env, **QUIET)

    def sql(self, statement):
        return self.database.query(statement)

    def rows(self, entity):
        return self.sql(f'SELECT * FROM "{entity}" ORDER BY "ID{entity}"')

    def reset(self):
        if self.server.poll() is not None:
            self.start_server()
        for entity in real.MODEL.keys() - ({"Order"} if self.name == "sqlite" else set()):
            self.sql(f'DELETE FROM "{entity}"')


class _MariaDB(real.MariaDB):
    @property
    def settings(self):
        return {"DB_PORT": self.db_port, "DB": "meadow"}

    def query(self, statement):
        return self.sql(statement.replace('"', "`"))

    @contextmanager
    def down(self):
        self.stop_database()
        try:
            yield
        finally:
            self.start_database()

    @contextmanager
    def read_only(self):
        """Meadow logs in as root, whom read_only does not stop, so triggers give its error in its place."""
        refusal = "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290, MESSAGE_TEXT = 'running with the --read-only option'"
        for event in ("INSERT", "UPDATE"):
            self.sql(f"CREATE TRIGGER no_{event} BEFORE {event} ON Customer FOR EACH ROW {refusal}")
        try:
            yield
        finally:
            for event in ("INSERT", "UPDATE"):
                self.sql(f"DROP TRIGGER no_{event}")


class _PostgreSQL(postgres.Postgres):
    @property
    def settings(self):
        return {"DB_PORT": self.port, "DB_USER": "bridge"}

    def query(self, statement):
        url = f"postgresql://bridge@127.0.0.1:{self.port}/postgres?options=-c%20default_transaction_read_only%3Doff"
        with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def down(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def read_only(self):
        self._set_read_only("on")
        try:
            yield
        finally:
            self._set_read_only("off")

    def _set_read_only(self, value):
        self.query(f"ALTER DATABASE postgres SET default_transaction_read_only = {value}")
        self.query(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = 'postgres' AND pid <> pg_backend_pid()"
        )


class _SQLite(ExitStack):
    def __enter__(self):
        self._file = f"{self.enter_context(tempfile.TemporaryDirectory())}/meadow.sqlite"
        self.settings = {"DB": self._file}
        return self

    def query(self, statement):
        with closing(sqlite3.connect(self._file, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            return list(map(dict, connection.execute(statement)))

    @contextmanager
    def read_only(self):
        """Another program holds the write lock."""
        with closing(sqlite3.connect(self._file, isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield

    down = read_only  # A file cannot be down.
