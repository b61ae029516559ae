"""Meadow Bridge as its users meet it: over HTTP, served from a thread or as a process of its own."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg

from app.jobs import schedule
from app.store.tables import buffer, metadata, notifications
from tests.lab.processes import free_port, spawn
from tests.lab.run_evidence import check_counts

COMMAND = [sys.executable, "-m", "app.cli"]
ROOT = Path(__file__).parents[2]


def counts(run):
    """A run's counts that are not zero. `Bridge.wait` has compared them with the run's history and problems."""
    return {name: count for name, count in run["counts"].items() if count and name != "total"}


def environment(**more):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("BRIDGE_")}
    return {**clean, "PYTHONPATH": str(ROOT), **more}


def command(*arguments, cwd, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )


class Bridge:
    def __init__(self, address, system="default", headers=None):
        self.address, self.system = address, system
        self.http = httpx.Client(
            base_url=address, timeout=120, headers=headers, verify=False, limits=httpx.Limits(keepalive_expiry=2)
        )

    def of(self, system):
        return Bridge(self.address, system, self.http.headers)

    def entity(self, entity):
        return f"/v1/systems/{self.system}/entities/{entity}"

    def post(self, entity, records, **params):
        """`records` may be JSON text, for what Python's own JSON would not write."""
        body = records if isinstance(records, str | bytes) else json.dumps(records)
        response = self.http.post(
            f"{self.entity(entity)}/records", content=body, params=params, headers={"Content-Type": "application/json"}
        )
        assert response.status_code == 202, response.text
        return response.json()

    def start(self, **request):
        response = self.http.post(f"/v1/systems/{self.system}/runs", json=request)
        assert response.status_code == 202, response.text
        return response.json()

    def wait(self, run):
        while (run := self.get(f"/v1/runs/{run['id']}", wait=30))["state"] in ("queued", "running"):
            pass
        if "PYTEST_CURRENT_TEST" in os.environ:  # The benchmarks time this wait, so they must not pay for the check.
            check_counts(self, run)
        return run

    def run(self, **request):
        return self.wait(self.start(**request))

    def deliver(self, entity, records):
        return self.wait(self.post(entity, records, run=True)["run"])

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def items(self, path, **params):
        page = self.get(path, **{"limit": 1000, **params})
        items = page["items"]
        while page["next_cursor"]:
            page = self.get(path, **{"limit": 1000, **params, "cursor": page["next_cursor"]})
            items += page["items"]
        return items

    def problems(self, run):
        return self.items(f"/v1/runs/{run['id']}/problems")

    def buffer(self, entity, **params):
        return self.items(f"{self.entity(entity)}/records", **params)

    def guid_map(self, entity, **params):
        return {item["key"]: item for item in self.items(f"{self.entity(entity)}/guid-map", **params)}

    def history(self, entity, key):
        return self.items(f"{self.entity(entity)}/history", key=key)

    def find(self, entity, key):
        found = self.items(f"/v1/systems/{self.system}/search", q=key, entity=entity)
        return next((item for item in found if item["key"] == str(key)), None)

    def reconcile(self, **request):
        """The key, code and field of each difference."""
        run = self.run(kind="reconcile", **request)
        assert run["state"] in ("succeeded", "partial"), run["error"]
        return sorted((problem["key"], problem["code"], problem["field"] or "") for problem in self.problems(run))

    def repair(self, **request):
        return self.run(kind="reconcile", repair=True, **request)

    def revert(self, run, **request):
        return self.run(kind="revert", run=run["id"], **request)

    def overview(self, entity):
        return next(item for item in self.items(f"/v1/systems/{self.system}/entities") if item["entity"] == entity)


class ServedBridge(Bridge):
    """One that is served from a thread of this process."""

    def __init__(self, address, app):
        super().__init__(address)
        self._bridge = app.state.bridge

    def prune(self):
        asyncio.run(self._bridge.worker.prune())

    def stored_text(self):
        """All that our own database holds."""
        with self._bridge.database.reading() as connection:
            return " ".join(
                str(tuple(row)) for table in metadata.tables.values() for row in connection.execute(table.select())
            )

    def count_noted_as_sent(self):
        with self._bridge.database.reading() as connection:
            return len(connection.execute(buffer.select().where(buffer.c.sent)).all())

    def postponed_attempts(self):
        """How often each notification has been tried, of those whose next try has been scheduled."""
        with self._bridge.database.reading() as connection:
            return [row.attempts for row in connection.execute(notifications.select()) if not row.leased_until]

    def start_due_runs(self):
        """One round of the scheduler, now, so that a test can tell that nothing starts."""
        for system, auto_run in self._bridge.worker.auto_runs.items():
            if auto_run:
                with self._bridge.database.writing(system) as connection:
                    schedule.start_if_due(connection, system, auto_run)


class BridgeProcess(ExitStack):
    """`meadow-bridge serve` or `worker` in `folder`, where its configuration and its log are."""

    def __init__(self, folder, config, *arguments, **variables):
        super().__init__()
        self.folder, self.port, self._variables = Path(folder), free_port(), variables
        self._database_url = config.get("DatabaseURL", "")
        self.log = self.folder / f"{self.port}.log"
        file = self.folder / f"{self.port}.json"
        file.write_text(json.dumps(config))
        arguments = arguments or ("serve",)
        port_flag = "--health-port" if arguments[0] == "worker" else "--port"
        self._command = [*COMMAND, *arguments, "--config", str(file), port_flag, str(self.port)]
        self.api = Bridge(f"http://127.0.0.1:{self.port}")

    def __enter__(self):
        self.start()
        return self

    def start(self):
        with self.log.open("a") as log:
            options = {"cwd": self.folder, "env": environment(**self._variables), "stdout": log, "stderr": log}
            self.process = spawn(self, self._command, self.port, **options)

    def start_after_lease(self):
        """For the only process of a database, which would otherwise wait for the lease of its killed self to end."""
        if self._database_url.startswith("postgresql"):
            with psycopg.connect(self._database_url) as connection:
                connection.execute("UPDATE runs SET heartbeat_at = heartbeat_at - 60")
                connection.execute("UPDATE procrastinate_workers SET last_heartbeat = last_heartbeat - interval '60 s'")
        self.start()

    def kill(self):
        self.process.kill()
        self.process.wait()
