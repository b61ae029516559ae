"""The one place that wires the parts. Importing it opens nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app import dashboard
from app.adapter.adapter_set import AdapterSet, Work
from app.adapter.integration import integrate
from app.adapter.journal import Journal
from app.api import errors, health, ingest, metrics, records, runs, systems, transforms
from app.api.middleware import Gate
from app.api.parameters import refuse_ignored
from app.api.services import Services
from app.jobs.worker import Worker
from app.meadow.servers import MeadowServers
from app.records.options import DEFAULT_SYSTEM
from app.runs.clone import clone
from app.runs.conductor import Conductor, RunFailure
from app.runs.reconcile import reconcile
from app.settings import Settings, load_settings
from app.store import Database, claims
from app.store.claims import Claim
from app.store.migrate import migrate
from app.telemetry.meter import Meter

_SECONDS_A_DAY = 24 * 60 * 60


@asynccontextmanager
async def open_bridge(settings: Settings | None = None) -> AsyncIterator[Services]:
    """The migrated database, the Meadow clients and the systems. Queued runs wait until `worker.working()`."""
    settings = settings or load_settings()
    async with AsyncExitStack() as stack:
        database = Database(settings.database_url.get_secret_value())
        stack.push_async_callback(asyncio.to_thread, database.close)
        await asyncio.to_thread(migrate, database)
        if not database.is_shared:
            await database.write("", claims.release_all)
        meter = Meter()
        servers, conductor = MeadowServers(settings.meadow, meter), Conductor(database, meter)
        stack.push_async_callback(servers.aclose)
        sets: dict[str, AdapterSet] = {}
        for name in settings.system_names:
            own_servers = servers
            if own_meadow := settings.own_meadow(name):
                own_servers = await stack.enter_async_context(aclosing(MeadowServers(own_meadow, meter)))
            sets[name] = AdapterSet(
                name, settings.system_options(name), settings.limits, database, own_servers, conductor.run_now, sets
            )

        # Loading the certificates would otherwise stall the first run's polls.
        sets[DEFAULT_SYSTEM].servers.client(sets[DEFAULT_SYSTEM].options)

        def work_for(claim: Claim) -> Work:
            if claim.system not in sets:
                return _not_configured
            if claim.request.kind == "clone":
                return partial(clone, settings, sets[claim.system])
            return partial(reconcile if claim.request.kind == "reconcile" else integrate, sets[claim.system])

        auto_runs = {name: settings.auto_run_of(name) for name in sets}
        worker = Worker(database, conductor, work_for, auto_runs, settings.retention_days * _SECONDS_A_DAY)
        mappings = {name: settings.compile_mapping(explicit) for name, explicit in settings.mappings.items()}
        yield Services(
            database,
            sets,
            worker,
            settings.access,
            settings.limits,
            mappings,
            settings.compile_mapping,
            settings.check_clone,
        )


def create_app(settings: Settings | None = None, *, worker: bool = True, bridge: Services | None = None) -> FastAPI:
    """Its lifespan opens a bridge, unless it is given one that is open."""
    settings = settings or load_settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            app.state.services = services = bridge or await stack.enter_async_context(open_bridge(settings))
            if worker:
                await stack.enter_async_context(services.worker.working())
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
    for module in (ingest, runs, records, systems, transforms, health, metrics, dashboard):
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


def create_worker_app(bridge: Services) -> FastAPI:
    """Health checks only, for a process that serves no API."""
    app = FastAPI(openapi_url=None)
    app.state.services = bridge
    app.include_router(health.router)
    errors.install(app)
    return app


async def _not_configured(journal: Journal) -> None:
    raise RunFailure(
        f"The system {journal.claim.system} is not in this worker's configuration. Its records stay buffered."
    )
