import gc
import logging
import os
import shutil
from collections import defaultdict
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings as hypothesis_settings

from app.demo.sandbox import Sandbox
from app.main import create_app
from app.settings import Settings
from app.store import Database
from app.store.engine.migrate import migrate
from tests.lab import meadow as real
from tests.lab import postgres as postgresql
from tests.lab.bridge import BridgeProcess, ServedBridge
from tests.lab.causes import Receiver
from tests.lab.clock import Clock
from tests.lab.processes import free_port, serving
from tests.lab.proxy import Proxy

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
hypothesis_settings.load_profile("seeded")


_SLOW_FIXTURES = {"postgres", "launch", "browser"}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also the tests that need PostgreSQL, a process or a browser")


def pytest_collection_modifyitems(config, items):
    """Tests that are asked for by file or name always run."""
    if config.args_source is config.ArgsSource.ARGS:
        return
    left_out = set(_repeats_on_a_database(items) if config.getoption("full") else filter(_is_slow, items))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _repeats_on_a_database(items):
    """The cases of a test that has several take turns on our two databases, so that the test still runs on both."""
    by_test = defaultdict(lambda: defaultdict(list))
    for item in items:
        if "either_database" in item.fixturenames:
            by_test[item.nodeid.partition("[")[0]][item.callspec.params["database_kind"]].append(item)
    for by_kind in by_test.values():
        if len(by_kind["sqlite"]) == len(by_kind["postgresql"]) > 1:
            yield from (*by_kind["sqlite"][::2], *by_kind["postgresql"][1::2])


def _is_slow(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_postgresql = parameters.get("database_kind") == "postgresql"
    return bool(on_postgresql or _SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("slow"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TESTS_MAY_SKIP") == "no":
        report.outcome, report.longrepr = "failed", f"Skipped, and TESTS_MAY_SKIP=no: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _log_reaches_caplog(monkeypatch):
    """A command that an earlier test ran in this process has sent our log to its own handler."""
    monkeypatch.setattr(logging.getLogger("meadow_bridge"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("meadow_bridge"), "propagate", True)


class SandboxMeadow(Sandbox):
    def rows(self, entity):
        return list(self.tables[entity].rows.values())


@pytest.fixture(scope="session")
def start_lab():
    """Starts, once for each set of options, a real Meadow with empty tables."""
    if reason := real.missing():
        pytest.skip(reason)
    labs = {}
    with ExitStack() as stack:

        def start(**options):
            name = repr(options)
            if name not in labs:
                labs[name] = stack.enter_context(real.RealMeadow(**options))
            labs[name].reset()
            return labs[name]

        yield start


@pytest.fixture
def lab(start_lab):
    return start_lab()


@pytest.fixture
def sandbox():
    meadow = SandboxMeadow(real.MODEL)
    with serving(meadow.app) as address:
        meadow.url = f"{address}/sandbox/1.0/"
        yield meadow


@pytest.fixture
def meadow(request):
    """The real Meadow wherever it can run. Tests that need more than the sandbox has ask for `lab`."""
    return request.getfixturevalue("sandbox" if real.missing() else "lab")


@pytest.fixture
def proxy(meadow):
    with Proxy(meadow.url).running() as running:
        yield running


@pytest.fixture
def receiver():
    with Receiver().running() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    if reason := postgresql.missing():
        pytest.skip(reason)
    with postgresql.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """A copy of a migrated file is much quicker than a migration."""
    file = tmp_path_factory.mktemp("template") / "bridge.db"
    with closing(Database(f"sqlite:///{file}")) as database:
        migrate(database)
    return file


@pytest.fixture(scope="session")
def postgres_template(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as database:
        migrate(database)
    return url.rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgresql"])
def database_kind(request):
    return request.param


@pytest.fixture
def empty_database(request, database_kind, tmp_path):
    if database_kind == "sqlite":
        return f"sqlite:///{tmp_path}/bridge.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def sqlite_database(sqlite_template, tmp_path):
    return f"sqlite:///{shutil.copy(sqlite_template, tmp_path)}"


@pytest.fixture
def either_database(request, database_kind):
    if database_kind == "sqlite":
        return request.getfixturevalue("sqlite_database")
    return request.getfixturevalue("postgres").new_database(request.getfixturevalue("postgres_template"))


@pytest.fixture
def clock():
    """That of every service which `serve` starts."""
    return Clock()


@pytest.fixture
def configure(request):
    """A configuration over whichever Meadow, proxy and database the test has asked for, with short waits."""

    def configuration(**config):
        asked = [name for name in ("proxy", "lab", "meadow", "sandbox") if name in request.fixturenames]
        url = request.getfixturevalue(asked[0]).url if asked else f"http://127.0.0.1:{free_port()}/1.0/"
        named = "either_database" if "either_database" in request.fixturenames else "sqlite_database"
        database = config.pop("DatabaseURL", None) or request.getfixturevalue(named)
        meadow = {"ServerURL": url, "RetryDelay": 20, "SettleTime": 300, **config.pop("Meadow", {})}
        return {"DatabaseURL": database, "Meadow": meadow, **config}

    return configuration


@pytest.fixture
def serve(configure, clock):
    """Starts the service in a thread. A second call stops the first, which makes it a restart."""
    with ExitStack() as stack:

        def start(worker=True, **config):
            stack.close()
            app = create_app(Settings.model_validate(configure(**config)), worker=worker, clock=clock)
            return ServedBridge(stack.enter_context(serving(app)), app)

        start.stop = stack.close
        yield start


@pytest.fixture
def launch(configure, tmp_path):
    """Starts the command as a process."""
    with ExitStack() as stack:
        yield lambda *arguments, variables=None, **config: stack.enter_context(
            BridgeProcess(tmp_path, configure(**config), *arguments, **(variables or {}))
        )


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """Libraries' caches keep each test's app alive, and collecting among all of those would stall a later test."""
    yield
    gc.collect()
    gc.freeze()
