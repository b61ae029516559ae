"""One record through the stages up to its final values, outside any run. Nothing is stored or sent."""

from typing import TypeVar

from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.locator import Locator
from app.delivery.locate.value_finder import match_column_sets
from app.delivery.model.hooks import Hooks
from app.delivery.model.values import Result, Taken
from app.delivery.prepare.marshal import PageMarshaler
from app.meadow.cancellation import Cancellation
from app.records.identity.rounded_keys import roundings
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord
from app.records.values.matching import MatchRules
from app.store import entities
from app.store.keys import guid_map
from app.systems import System

T = TypeVar("T")


async def marshal_one(system: System, entity: str, record: object, hooks: Hooks) -> Record:
    valid, options = system.validator(entity).validate(record), system.options_for(entity)
    locator = Locator(system, Cancellation())
    finder = await locator.finder(system.name, entity)
    stored = await system.database.read(entities.find, system.name, entity)
    entry = (await system.database.read(guid_map.by_keys, stored.id, [valid.key])).get(valid.key) if stored else None
    rules = MatchRules.of(finder.schema, options, system.name)
    marshaler = PageMarshaler(finder, options, rules, hooks, match_column_sets(system, finder.schema))
    taken = Taken(valid.key, valid.text, entry, roundings(decode(valid.text)))
    drafted = _only(*marshaler.draft([taken]))
    linked = _only(*await ReferenceResolver(system, locator).resolve([drafted]))
    if linked.missing and options.on_missing_reference != "omit":
        raise BadRecord.of(linked.missing[0].problem("error", "Deliver it first."))
    marshaled = _only(*await marshaler.finish([linked]))
    return {finder.schema.guid_name: entry.guid if entry else finder.rule.preferred(valid.key), **marshaled.values}


def _only(passed: list[T], failed: list[Result]) -> T:
    for result in failed:
        if result.problem:
            raise BadRecord.of(result.problem)
    return passed[0]
