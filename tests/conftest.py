import os
from contextlib import ExitStack

import pytest
from hypothesis import settings as hypothesis_settings

from app.demo.sandbox import Sandbox
from app.main import create_app
from app.settings import Settings
from tests.lab import meadow as real
from tests.lab import postgres as postgresql
from tests.lab.bridge import Bridge, BridgeProcess
from tests.lab.processes import free_port, serving
from tests.lab.proxy import Proxy

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TESTS_MAY_SKIP") == "no":
        report.outcome, report.longrepr = "failed", f"Skipped, and TESTS_MAY_SKIP=no: {report.longrepr[2]}"
    return report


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


@pytest.fixture(scope="session")
def postgres():
    if reason := postgresql.missing():
        pytest.skip(reason)
    with postgresql.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/bridge.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def either_database(empty_database):
    return empty_database


@pytest.fixture
def configure(request, tmp_path):
    """A configuration over whichever Meadow, proxy and database the test has asked for, with short waits."""

    def configuration(**config):
        asked = [name for name in ("proxy", "lab", "meadow", "sandbox") if name in request.fixturenames]
        url = request.getfixturevalue(asked[0]).url if asked else f"http://127.0.0.1:{free_port()}/1.0/"
        both = "either_database" in request.fixturenames
        database = request.getfixturevalue("either_database") if both else f"sqlite:///{tmp_path}/bridge.db"
        meadow = {"ServerURL": url, "RetryDelay": 20, "SettleTime": 300, **config.pop("Meadow", {})}
        return {"DatabaseURL": database, "Meadow": meadow, **config}

    return configuration


@pytest.fixture
def serve(configure):
    """Starts the service in a thread. A second call stops the first, which makes it a restart."""
    with ExitStack() as stack:

        def start(worker=True, **config):
            stack.close()
            app = create_app(Settings.model_validate(configure(**config)), worker=worker)
            return Bridge(stack.enter_context(serving(app)))

        start.stop = stack.close
        yield start


@pytest.fixture
def launch(configure, tmp_path):
    """Starts the command as a process."""
    with ExitStack() as stack:
        yield lambda *arguments, variables=None, **config: stack.enter_context(
            BridgeProcess(tmp_path, configure(**config), *arguments, **(variables or {}))
        )
