"""What every run that may write to Meadow is made of: a writer, a loader for each entity, and an orderly end."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from app.delivery.following import follow_parents
from app.delivery.links.missing_parents import MissingParentPolicy
from app.delivery.links.references import ReferenceResolver
from app.delivery.loader import DeliveryState, EntityLoader
from app.delivery.locate.locator import Locator
from app.delivery.locate.value_finder import match_column_sets
from app.delivery.model.options import LoadOptions, Overrides, Target
from app.delivery.model.writer import Writer
from app.delivery.record.results import ResultLog
from app.delivery.send.dry_run import DryRunWriter
from app.delivery.send.meadow_writer import MeadowWriter, correct_map
from app.delivery.survey.surveyor import Surveyor
from app.errors import OutdatedSettings
from app.ingest.identity import identity_change
from app.meadow.errors import MeadowFailure
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.meadow.session import MeadowSession
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.problems import BadRecord
from app.records.values.marshaling import check_formats
from app.records.values.matching import MatchRules
from app.runs.planning import Plan
from app.runs.recorder import RunRecorder
from app.store.accepting_settings import differ_from
from app.store.entities import Entity
from app.store.runs import progress
from app.store.runs.progress import EntityProgress
from app.systems import System


class Delivery:
    """A record may be deferred for a parent among the `upcoming` entities."""

    def __init__(
        self, system: System, recorder: RunRecorder, plan: Plan, overrides: Overrides, upcoming: Iterable[str] = ()
    ) -> None:
        self.system, self.recorder, self.plan, self.overrides = system, recorder, plan, overrides
        on_lookup = None if recorder.request.dry_run else partial(correct_map, recorder)
        locator = Locator(system, recorder.cancellation, on_lookup, reuses_schemas=recorder.request.takes_only_new)
        resolver = ReferenceResolver(system, locator)
        writer: Writer
        if recorder.request.dry_run:
            writer = DryRunWriter(recorder, resolver, locator.values, overrides.on_payload)
        else:
            writer = MeadowWriter(system, recorder, locator)
        missing_parents, results = MissingParentPolicy(system.name, upcoming), ResultLog(recorder, writer)
        self.state = DeliveryState(system, recorder, locator, resolver, missing_parents, writer, results)
        self.surveyor = Surveyor(system, recorder, plan, locator, overrides.keys if overrides.is_passing else None)
        self._loaders: list[EntityLoader] = []

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        await self._check_settings()
        try:
            try:
                await self.state.writer.begin_run()
                await work()
                if self.recorder.request.writes and not self.overrides.is_passing:
                    await follow_parents(self.state, self.loader)
            except Exception as error:  # The requests in flight still finish, and are recorded.
                self.recorder.cancellation.cancel(error)
            for loader in self._loaders:
                await loader.drain()
            await self.state.writer.end_run()
        finally:
            for loader in self._loaders:
                loader.abandon()
            await self.state.results.flush()
        await self.recorder.cancellation.check()

    async def _check_settings(self) -> None:
        """The check follows the plan, so it covers every planned record. A direct run has its own program's options."""
        name, digest = self.system.name, self.system.settings_digest
        if not self.recorder.claim.direct and await self.system.database.read_few(differ_from, name, digest):
            raise OutdatedSettings(
                f"The process that took this run has other settings for {name} than `serve` last loaded, so it wrote "
                "nothing. Give every process the same configuration, reload each, and run again."
            )

    async def can_read(self, entity: Entity) -> bool:
        """Try only once, which spares the retries when all of Meadow is down."""
        options = self.system.options_for(entity.name)
        session = MeadowSession(self.system.servers.client(options), self.recorder.cancellation, 0, self.system.name)
        try:
            await TableReader(session, await fetch_schema(session, entity.name)).by_ids([1])
        except (MeadowFailure, BadRecord):
            return False
        return True

    async def loader(self, entity: Entity, step: EntityProgress) -> EntityLoader:
        """Raises `BadRecord` for an entity that nothing can be written to."""
        if step.started_at is None:
            await self.recorder.write(progress.start, self.recorder.run_id, entity.name)
        options = self.system.options_for(entity.name)
        if change := identity_change(entity, options):
            raise BadRecord(Code.IDENTITY_CHANGED, change)
        finder = await self.state.locator.finder(entity.system, entity.name)
        if own := self.system.options.entities.get(entity.name):
            check_formats(finder.schema, own.formats, options.version_field)
        target = Target(
            entity,
            finder,
            LoadOptions(options, self.recorder.request, step, self.overrides),
            MatchRules.of(finder.schema, options, entity.system),
            is_parent=any(plain_name(entity.name) in other.parents for other, _ in self.plan),
            match_column_sets=match_column_sets(self.system, finder.schema),
            surveyed=scope.found if (scope := self.surveyor.scopes.get(entity.id)) else {},
            settled=scope.settled if scope else frozenset(),
        )
        self._loaders.append(EntityLoader(self.state, target))
        return self._loaders[-1]
