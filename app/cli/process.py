"""A process that keeps running: its event loop, its signals and its HTTP servers."""

import asyncio
import signal
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from app.cli.display import CommandError
from app.cli.http_protocol import HttpProtocol
from app.errors import BadSetting
from app.records.limits import Limits
from app.store import StoreUnavailable
from app.telemetry.logs import configure_logging, log

_DRAIN_SECONDS = 10


def until_signalled(log_level: str, main: Callable[[asyncio.Event], Coroutine[None, None, None]]) -> None:
    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await main(stop)

    configure_logging(log_level)
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(run())


def reload_on_hangup(reload: Callable[[], None]) -> None:
    def attempt() -> None:
        try:
            reload()
        except (BadSetting, StoreUnavailable) as refusal:
            log.error("reload_refused", cause=str(refusal))
        except Exception as error:  # Importing a new hook can raise anything.
            log.error("reload_refused", exc_info=error)
        else:
            log.info("reloaded")

    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(attempt))


def listening(host: str, port: int, *, or_any: bool = False) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if or_any:
            return listening(host, 0)
        raise CommandError(f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, options: uvicorn.Config, stall_seconds: float) -> None:
        super().__init__(options)
        self._stall_seconds = stall_seconds
        self._idle_since: dict[tuple[object, object], float] = {}

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._close_stalled()
        return await super().on_tick(counter)

    def _close_stalled(self) -> None:
        """Uvicorn waits for ever for a request's headers, and for the rest of a body that the app has refused."""
        now, earlier = time.monotonic(), self._idle_since
        connections: list[Any] = list(self.server_state.connections)
        self._idle_since = {}
        for connection in connections:
            exchange = getattr(connection, "cycle", None)
            if exchange is None or exchange.response_complete:
                since = self._idle_since[connection, exchange] = earlier.get((connection, exchange), now)
                if now - since > self._stall_seconds:
                    connection.transport.close()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command decides the order in which things stop.


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, limits: Limits | None = None) -> AsyncIterator[None]:
    options = uvicorn.Config(
        app,
        http=HttpProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Server(options, (limits or Limits()).stall_seconds)
    task = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started and not task.done():
            await asyncio.sleep(0.01)
        yield
    finally:
        server.should_exit = True
        await task
