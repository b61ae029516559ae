"""The commands that keep running: `serve`, `worker` and `demo`; and `migrate`."""

import asyncio
import os
from contextlib import AsyncExitStack, closing
from functools import partial
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from app.api.views import RunView
from app.cli import flags
from app.cli.display import CommandError, say, show_run
from app.cli.process import listening, reload_on_hangup, serving, until_signalled
from app.demo import bookstore
from app.demo.sandbox import Sandbox
from app.errors import BadSetting
from app.main import Wiring, create_app, create_worker_app, open_bridge, open_wiring
from app.settings import Settings, load_settings
from app.store import Database
from app.store.engine.migrate import migrate as migrate_database
from app.store.runs import problems
from app.telemetry.logs import configure_logging, log

_LOOPBACK = "127.0.0.1"


def serve(
    host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    config: flags.Config = None,
    no_worker: Annotated[bool, Option("--no-worker", help="Leave runs to `worker` processes.")] = False,
) -> None:
    """Migrate, then serve the API and execute runs."""

    def read_settings() -> Settings:
        settings = load_settings(config, {"Host": host, "Port": port}, _log_overridden)
        settings.check_host()
        return settings

    settings = read_settings()

    async def main(stop: asyncio.Event) -> None:
        async with open_wiring(settings) as wiring:
            wiring.bridge.check_systems()
            app = create_app(settings, worker=not no_worker, bridge=wiring.bridge)

            def reload() -> None:
                _reload(wiring, read_settings(), accepts_records=True)
                app.state.access = wiring.settings.access

            reload_on_hangup(reload)
            with listening(settings.host, settings.port) as listener:
                wiring.bridge.start_accepting()  # This comes last, since a failed start must not stop the workers.
                async with serving(app, listener, settings.limits):
                    log.info("serving", host=settings.host, port=listener.getsockname()[1])
                    await stop.wait()
                    wiring.bridge.worker.stop()  # It stops first, so that long polls end and no new batch starts.

    until_signalled(settings.log_level, main)


def _log_overridden(setting: str, variable: str) -> None:
    log.warning("setting_overridden", setting=setting, variable=variable)


def _reload(wiring: Wiring, settings: Settings, *, accepts_records: bool) -> None:
    wiring.reload(settings, accepts_records=accepts_records)
    configure_logging(settings.log_level)


def worker(
    config: flags.Config = None,
    health_port: Annotated[int | None, Option(help="Answer /healthz and /readyz on this port of Host.")] = None,
) -> None:
    """Execute runs, and serve no API. Needs PostgreSQL."""
    read_settings = partial(load_settings, config, on_overridden=_log_overridden)
    settings = read_settings()
    if settings.database_url.get_secret_value().startswith("sqlite"):
        raise BadSetting("BRIDGE_DATABASE_URL: `worker` needs PostgreSQL. On SQLite, `serve` executes the runs itself.")

    async def main(stop: asyncio.Event) -> None:
        async with open_wiring(settings) as wiring, wiring.bridge.worker.working(), AsyncExitStack() as stack:
            reload_on_hangup(lambda: _reload(wiring, read_settings(), accepts_records=False))
            if health_port:
                listener = stack.enter_context(listening(settings.host, health_port))
                await stack.enter_async_context(serving(create_worker_app(wiring.bridge), listener))
            log.info("working")
            await stop.wait()

    until_signalled(settings.log_level, main)


def migrate(config: flags.Config = None) -> None:
    """Bring the database up to date."""
    with closing(Database(load_settings(config).database_url.get_secret_value())) as database:
        migrate_database(database)
    say("The database is up to date.")


def demo(
    port: Annotated[int | None, Option(help="Default: 8000, or any free port.")] = None,
    exit_after: Annotated[bool, Option("--exit", help="Stop after the sample has been pushed.")] = False,
) -> None:
    """Push a made-up bookstore to a sandbox Meadow, and serve the result. Nothing is kept."""

    async def main(stop: asyncio.Event) -> None:
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(listening(_LOOPBACK, port or 8000, or_any=port is None))
            sandbox = stack.enter_context(listening(_LOOPBACK, 0))
            await stack.enter_async_context(serving(Sandbox(bookstore.MODEL).app, sandbox))
            address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
            meadow = f"http://{_LOOPBACK}:{sandbox.getsockname()[1]}/sandbox/1.0/"
            database = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/demo.db"
            settings = Settings.model_validate(
                {"DatabaseURL": database, "Meadow": {"ServerURL": meadow}, "Events": bookstore.EVENTS}
            )
            bridge = await stack.enter_async_context(open_bridge(settings))
            await stack.enter_async_context(serving(create_app(settings, bridge=bridge), listener))
            say(f"Pushing a made-up bookstore to a sandbox Meadow (in memory, at {meadow}).")
            run = await bookstore.push(bridge)
            show_run(RunView.of(run), await bridge.database.read(problems.groups, run.id))
            await bookstore.add_more(bridge)
            for line in bookstore.next_steps(address):
                say(line)
            if exit_after:
                say("These addresses end with this command. Leave out --exit to keep them.")
            else:
                await stop.wait()
            bridge.worker.stop()
            if run.state != "succeeded":
                raise CommandError("The sample did not arrive.")

    os.environ["no_proxy"] = "*"  # The sandbox is on loopback, where no proxy could reach it.
    until_signalled("ERROR", main)
