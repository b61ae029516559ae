"""Surveys each entity of a run once, and in the order that the answers need."""

from collections.abc import Collection, Mapping

from app.delivery.locate.locator import Locator
from app.delivery.survey.cuts import survey_cut
from app.delivery.survey.damage import survey_changes
from app.delivery.survey.deletes import Children, survey_deletes
from app.delivery.survey.first_load import survey_first_load
from app.delivery.survey.new_amounts import survey_new_amounts
from app.delivery.survey.renumbering import survey_renumbering
from app.delivery.survey.repeats import survey_repeats
from app.delivery.survey.scope import Scope
from app.records.codes import Code
from app.records.holds import FEW
from app.runs.planning import Plan
from app.runs.recorder import RunRecorder
from app.systems import System


class Surveyor:
    def __init__(
        self,
        system: System,
        recorder: RunRecorder,
        plan: Plan,
        locator: Locator,
        keys: Mapping[str, Collection[str]] | None,
    ) -> None:
        self.scopes = {
            entity.id: Scope(system, recorder, entity, step, keys[entity.name] if keys else None)
            for entity, step in plan
        }
        self._locator, self._children = locator, Children(system, self.scopes)
        self._begun: set[int] = set()

    async def begin(self) -> None:
        """This needs no answer from Meadow, so these holds stand even if the run gets no further."""
        for scope in self.scopes.values():
            await survey_cut(scope, self.scopes)
            await survey_deletes(scope)

    async def survey(self, entity_id: int) -> None:
        scope = self.scopes[entity_id]
        entity, options = scope.entity, scope.options
        await self._survey_known_keys(scope)
        if options.perform_upserts and options.keep_records and not scope.allows(Code.DOUBTFUL_CHANGE):
            await survey_new_amounts(scope, (await self._locator.finder(entity.system, entity.name)).schema)
        if (
            not options.perform_upserts
            or options.match_fields
            or options.match_system
            or options.on_no_match != "create"
        ):
            return
        if entity.mapped and not scope.allows(Code.RENUMBERED):
            await survey_renumbering(scope)
        # A few records that were tried first do not make the load after them any less the first.
        is_first_load = entity.mapped <= max(FEW, scope.step.counts.total // 10)
        if is_first_load and not scope.allows(Code.ALREADY_THERE):
            await survey_first_load(scope, await self._locator.finder(entity.system, entity.name))

    async def _survey_known_keys(self, scope: Scope) -> None:
        """A parent's survey asks for this of its children, since a child that is held keeps its link."""
        if scope.entity.id in self._begun:
            return
        self._begun.add(scope.entity.id)
        await survey_repeats(scope)
        if not scope.entity.mapped:
            return
        if scope.options.perform_upserts:
            await survey_changes(scope, self._locator)
        if scope.options.perform_deletes and await scope.has_deletes(held_only=False):
            await self._children.survey(scope, self._survey_known_keys)
