"""A throwaway PostgreSQL on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psycopg

from tests.lab.processes import QUIET, free_port

_ON_DEBIAN = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
PG_CTL = shutil.which("pg_ctl", path=_ON_DEBIAN) or shutil.which("pg_ctl")


def missing():
    return None if PG_CTL else "PostgreSQL's pg_ctl is not installed"


class Postgres(ExitStack):
    def __enter__(self):
        self.port, self._names = free_port(), itertools.count()
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("initdb", "-o", "--username=bridge --auth=trust --encoding=UTF8 --no-sync")
        self.start()
        self.callback(self.crash)
        return self

    def start(self):
        self._control("start", "-o", f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1")

    def crash(self):
        self._control("stop", "--mode=immediate")

    def new_database(self, template="template1"):
        name, server = f"db{next(self._names)}", f"postgresql://bridge@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    def _control(self, *arguments):
        command = [PG_CTL, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, **QUIET)
