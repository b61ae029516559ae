"""Every kind of Meadow that the manual lists."""

import threading
from contextlib import ExitStack

import pytest

from tests.lab import other_servers

KINDS = {
    "2.0.22": ("v2", {}),
    "4.0.5": ("v405", {"LONG_PARAMS": 1}),
    "4.0.5 with short paths": ("v405", {}),
    "PostgreSQL": ("postgresql", {"INT_DELETED": 1}),
    "SQLite": ("sqlite", {}),
    "as 4.0.22": ("newest", {}),
    "capped lists": ("v405", {"LONG_PARAMS": 1, "CAP": 7}),
}


@pytest.fixture(scope="session")
def start_other():
    with ExitStack() as stack:
        started = {}

        def start(name, **settings):
            if reason := other_servers.missing(name):
                pytest.skip(reason)
            if (key := repr((name, settings))) not in started:
                started[key] = stack.enter_context(other_servers.OtherMeadow(name, **settings))
            started[key].reset()
            return started[key]

        yield start


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def meadow(start_other, kind):
    name, settings = KINDS[kind]
    return start_other(name, **settings)


@pytest.fixture
def crashes(meadow):
    """As a real host does, this starts the server again after each crash. It lists their exit codes."""
    codes, done = [], threading.Event()

    def watch():
        while not done.wait(0.05):
            if (code := meadow.server.poll()) is not None:
                codes.append(code)
                meadow.start_server()

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield codes
    done.set()
    watcher.join()
