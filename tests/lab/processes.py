"""Servers on loopback that do not outlive their test."""

import itertools
import os
import random
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import uvicorn

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


# Below the ports that the system hands out, and apart for each pytest worker, so that none is taken before it is used.
_FIRST_PORT = 11_000 + 2000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 20_000
_ports = (_FIRST_PORT + n % 2000 for n in itertools.count(random.randrange(2000)))


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_ports)))
            return probe.getsockname()[1]


def eventually(condition, seconds=60, what="the condition"):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not hold within {seconds} s"
        time.sleep(0.02)
    return value


def spawn(stack, command, port, **options):
    process = subprocess.Popen(command, **options)
    stack.callback(process.wait)
    stack.callback(process.kill)

    def listening():
        assert process.poll() is None, f"{command} ended with {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listening, what=f"{command[0]} listening")
    return process


@contextmanager
def serving(app, **options):
    """Serve an ASGI app from a thread, and give its address."""
    server = uvicorn.Server(
        uvicorn.Config(app, port=0, log_config=None, access_log=False, timeout_graceful_shutdown=2, **options)
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        eventually(lambda: server.started or not thread.is_alive())
        assert server.started, "the app did not start"
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
