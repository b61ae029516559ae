"""The one place that wires the parts. Importing it opens nothing."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app import dashboard
from app.adapter.adapter_set import AdapterSet
from app.api import errors, events, guid_map, health, history, ingest, metrics, records, runs, systems, transforms
from app.api.middleware import Gate
from app.api.parameters import refuse_ignored
from app.api.state import ApiState
from app.bridge import Bridge
from app.clone.run import clone
from app.delivery.passes import integrate
from app.errors import RunFailure
from app.jobs.retention import SECONDS_A_DAY
from app.jobs.worker import Worker
from app.meadow.servers import MeadowServers
from app.records.options import DEFAULT_SYSTEM
from app.repair.reconcile import reconcile
from app.repair.revert import revert
from app.runs import lifecycle
from app.runs.executor import RunExecutor
from app.runs.recorder import RunRecorder, Work
from app.settings import Settings, load_settings
from app.store import Database
from app.store.claims import Claim
from app.store.clock import Clock
from app.store.migrate import migrate
from app.store.runs import RunKind
from app.systems import System
from app.telemetry.meter import Meter


@asynccontextmanager
async def open_bridge(settings: Settings | None = None, *, clock: Clock = time.time) -> AsyncIterator[Bridge]:
    """The migrated database, the Meadow clients and the systems. Queued runs wait until `worker.working()`."""
    settings = settings or load_settings()
    async with AsyncExitStack() as stack:
        database = Database(settings.database_url.get_secret_value(), clock)
        stack.push_async_callback(asyncio.to_thread, database.close)
        await asyncio.to_thread(migrate, database)
        if not database.is_shared:
            await database.write("", lifecycle.release_all)
        meter = Meter()
        servers, executor = MeadowServers(settings.meadow, meter), RunExecutor(database, meter)
        stack.push_async_callback(servers.aclose)
        by_name: dict[str, AdapterSet] = {}
        for name in settings.system_names:
            own_servers = servers
            if own_meadow := settings.own_meadow(name):
                own_servers = await stack.enter_async_context(aclosing(MeadowServers(own_meadow, meter)))
            by_name[name] = AdapterSet(
                name, settings.system_options(name), settings.limits, database, own_servers, executor.run_now, by_name
            )

        # Loading the certificates would otherwise stall the first run's polls.
        by_name[DEFAULT_SYSTEM].servers.client(by_name[DEFAULT_SYSTEM].options)

        kinds: dict[RunKind, Callable[[System, RunRecorder], Awaitable[None]]] = {
            "integrate": integrate,
            "reconcile": reconcile,
            "revert": revert,
            "clone": partial(clone, settings.clone),
        }

        def work_for(claim: Claim) -> Work:
            return (
                partial(kinds[claim.request.kind], by_name[claim.system])
                if claim.system in by_name
                else _not_configured
            )

        auto_runs = {name: settings.auto_run_of(name) for name in by_name}
        worker = Worker(database, executor, work_for, by_name, auto_runs, settings.retention_days * SECONDS_A_DAY)
        mappings = {name: settings.compile_mapping(explicit) for name, explicit in settings.mappings.items()}
        yield Bridge(
            database,
            by_name,
            worker,
            settings.limits,
            mappings,
            settings.compile_mapping,
            settings.check_clone,
            settings.feeds(),
        )


def create_app(
    settings: Settings | None = None, *, worker: bool = True, bridge: Bridge | None = None, clock: Clock = time.time
) -> FastAPI:
    """Its lifespan opens a bridge, unless it is given one that is open."""
    settings = settings or load_settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            opened = bridge or await stack.enter_async_context(open_bridge(settings, clock=clock))
            app.state.bridge, app.state.api = opened, ApiState(settings.access)
            if worker:
                await stack.enter_async_context(opened.worker.working())
            yield

    app = FastAPI(
        title="Meadow Bridge",
        summary="Buffers records from upstream systems and delivers them to a Meadow REST API.",
        version=version("meadow-bridge"),
        lifespan=lifespan,
        responses=errors.DOCUMENTED,
        dependencies=[Depends(refuse_ignored)],
        redoc_url=None,
    )
    for module in (ingest, events, runs, records, guid_map, history, systems, transforms, health, metrics, dashboard):
        app.include_router(module.router)
    errors.install(app)
    app.add_middleware(Gate, access=settings.access)
    if settings.allowed_origins:
        exposed = ["ETag", "Location", "Retry-After", "X-Request-ID"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=exposed,
        )
    return app


def create_worker_app(bridge: Bridge) -> FastAPI:
    """Health checks only, for a process that serves no API."""
    app = FastAPI(openapi_url=None)
    app.state.bridge = bridge
    app.include_router(health.router)
    errors.install(app)
    return app


async def _not_configured(recorder: RunRecorder) -> None:
    raise RunFailure(
        f"The system {recorder.claim.system} is not in this worker's configuration. Its records stay buffered."
    )
