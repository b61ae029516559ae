"""The one place that wires the parts. Importing it opens nothing."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from app.adapter.adapter_set import AdapterSet
from app.api.access.sites import site_refusal
from app.api.http import errors, openapi
from app.api.http.middleware import Gate
from app.api.http.parameters import refuse_ignored
from app.api.routes import health, mappings, metrics, runs, systems, transforms
from app.api.routes.intake import events, imports, ingest
from app.api.routes.records import buffers, guid_map, history, search
from app.api.state import ApiState
from app.bridge import Bridge
from app.clone.run import clone
from app.dashboard import routes as dashboard
from app.delivery.model.options import Overrides
from app.delivery.passes import integrate
from app.errors import BadSetting, OutdatedSettings, RunFailure
from app.ingest.events.replay import replay_as_run
from app.jobs.passing import Keys, Passing
from app.jobs.retention import SECONDS_A_DAY
from app.jobs.worker import Worker
from app.meadow.config import MeadowSettings
from app.meadow.servers import MeadowServers
from app.notify.notifier import Notifier
from app.records.options import DEFAULT_SYSTEM
from app.repair.reconcile import reconcile
from app.repair.revert import revert
from app.runs import lifecycle
from app.runs.executor import RunExecutor
from app.runs.recorder import RunRecorder
from app.settings import Settings, load_settings
from app.store import Database
from app.store.engine.clock import Clock
from app.store.engine.migrate import migrate
from app.store.runs.runs import RunKind
from app.systems import System
from app.telemetry.meter import Meter

_ROUTES = [
    ingest,
    imports,
    events,
    runs,
    buffers,
    search,
    guid_map,
    history,
    systems,
    mappings,
    transforms,
    health,
    metrics,
    dashboard,
]
_FIXED_AT_START = ("database_url", "host", "port", "allowed_origins")


@asynccontextmanager
async def open_bridge(settings: Settings | None = None, *, clock: Clock = time.time) -> AsyncIterator[Bridge]:
    """Migrate the database, and open the Meadow clients and systems. Queued runs wait for `worker.working()`."""
    async with open_wiring(settings or load_settings(), clock) as wiring:
        yield wiring.bridge


@asynccontextmanager
async def open_wiring(settings: Settings, clock: Clock = time.time) -> AsyncIterator["Wiring"]:
    async with AsyncExitStack() as stack:
        database = Database(settings.database_url.get_secret_value(), clock)
        stack.push_async_callback(asyncio.to_thread, database.close)
        await asyncio.to_thread(migrate, database)
        wiring = await stack.enter_async_context(aclosing(Wiring(settings, database)))
        if not database.is_shared:
            await database.write("", lifecycle.release_all, wiring.notifier.run_ended)
            await asyncio.to_thread(wiring.bridge.start_accepting)  # It is the only process, so its settings count.
        await stack.enter_async_context(wiring.notifier.working())
        stack.callback(wiring.bridge.worker.stop)
        yield wiring


class Wiring:
    """This holds the bridge together with the settings that are in force, and replaces both on a reload."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.notifier = settings, Notifier(database, settings.notify_rules())
        self._database, self._meter = database, Meter()
        self._executor = RunExecutor(database, self._meter, self.notifier.run_ended)
        self._servers: list[tuple[str | None, MeadowServers]] = []
        self.bridge = self._bridge_for(settings)

    def reload(self, settings: Settings, *, accepts_records: bool) -> None:
        """A reload takes effect wholly or not at all. A run or request under way keeps the systems it began with."""
        changed = (name for name in _FIXED_AT_START if getattr(settings, name) != getattr(self.settings, name))
        if names := ", ".join(str(Settings.model_fields[name].alias) for name in changed):
            raise BadSetting(f"{names}: a change needs a restart.")
        new, rules, worker = self._bridge_for(settings), settings.notify_rules(), self.bridge.worker
        if accepts_records:
            new.check_systems()
            new.start_accepting()
        worker.systems, worker.auto_runs = new.worker.systems, new.worker.auto_runs
        worker.retention_seconds = new.worker.retention_seconds
        vars(self.bridge).update(vars(new), worker=worker)
        self.settings, self.notifier.rules = settings, rules

    async def aclose(self) -> None:
        for _, servers in self._servers:
            await servers.aclose()

    def _bridge_for(self, settings: Settings) -> Bridge:
        by_name: dict[str, AdapterSet] = {}
        for name in settings.system_names:
            own = settings.own_meadow(name)
            servers = self._servers_for(name, own) if own else self._servers_for(None, settings.meadow)
            options, run_now = settings.system_options(name), self._executor.run_now
            by_name[name] = AdapterSet(
                name, options, settings.limits, self._database, servers, by_name, conduct=run_now
            )
        # Loading the certificates would otherwise stall the first run's polls.
        by_name[DEFAULT_SYSTEM].servers.client(by_name[DEFAULT_SYSTEM].options)
        auto_runs = {name: settings.auto_run_of(name) for name in by_name}
        retention = settings.retention_days * SECONDS_A_DAY
        return Bridge(
            self._database,
            by_name,
            Worker(self._database, self._executor, self._work, by_name, auto_runs, retention),
            settings.limits,
            {name: settings.compile_mapping(explicit) for name, explicit in settings.mappings.items()},
            settings.compile_mapping,
            settings.clone.check_clone,
            settings.feeds(),
        )

    def _servers_for(self, system: str | None, block: MeadowSettings) -> MeadowServers:
        """A `Meadow` block that a reload leaves as it was keeps its login, and its count of requests in flight."""
        for owner, servers in self._servers:
            if (owner, servers.settings) == (system, block):
                return servers
        self._servers.append((system, MeadowServers(block, self._meter)))
        return self._servers[-1][1]

    async def _work(self, recorder: RunRecorder) -> None:
        name = recorder.claim.system
        if (system := self.bridge.systems.get(name)) is None:
            raise RunFailure(f"The system {name} is not in this worker's configuration. Its records stay buffered.")
        kinds: dict[RunKind, Callable[[System, RunRecorder], Awaitable[None]]] = {
            "integrate": integrate,
            "reconcile": reconcile,
            "revert": revert,
            "clone": partial(clone, self.settings.clone),
            "replay": partial(replay_as_run, self.bridge.feeds.get(name)),
        }
        request, worker = recorder.request, self.bridge.worker
        auto_run = worker.auto_runs.get(name) if worker.is_working else None
        # A dry run, a repair and a revert go by what they have read, so nothing may change under them.
        if not (recorder.claim.direct or request.dry_run or request.repair or request.kind == "revert"):
            recorder.passing = Passing(system, recorder, self._executor, auto_run, self._deliver_passing)
        try:
            await kinds[request.kind](system, recorder)
        except OutdatedSettings:
            if self.bridge.systems.get(name) is system:
                raise
            await self._work(recorder)  # A reload came while the run was making its plan.

    async def _deliver_passing(self, keys: Keys, recorder: RunRecorder) -> None:
        await integrate(self.bridge.systems[recorder.claim.system], recorder, Overrides(keys=keys, is_passing=True))


def create_app(
    settings: Settings | None = None, *, worker: bool = True, bridge: Bridge | None = None, clock: Clock = time.time
) -> FastAPI:
    """The app's lifespan opens a bridge, unless it is given one that is open."""
    settings = settings or load_settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            opened = bridge or await stack.enter_async_context(open_bridge(settings, clock=clock))
            if bridge is None:
                await asyncio.to_thread(opened.check_systems)
                await asyncio.to_thread(opened.start_accepting)
            app.state.bridge, app.state.api = opened, ApiState()
            if worker:
                await stack.enter_async_context(opened.worker.working())
            yield

    app = FastAPIOffline(
        title="Meadow Bridge",
        summary="Buffers records from upstream systems and delivers them to a Meadow REST API.",
        version=version("meadow-bridge"),
        lifespan=lifespan,
        responses=errors.DOCUMENTED,
        dependencies=[Depends(refuse_ignored)],
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},  # Otherwise the page would send its address to swagger.io.
    )
    for module in _ROUTES:
        app.include_router(module.router)
    app.state.access = settings.access
    errors.install(app)
    openapi.install(app)
    app.add_middleware(Gate, refusal=site_refusal)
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
    """A process that serves no API answers only the health checks."""
    app = FastAPI(openapi_url=None)
    app.state.bridge = bridge
    app.include_router(health.router)
    errors.install(app)
    return app
