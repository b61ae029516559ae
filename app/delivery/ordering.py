"""In which order entities, and the records of a page, must reach Meadow."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from app.records.fields import plain_name
from app.records.identity.guids import GuidRule
from app.records.identity.keys import ADDRESS_MARK, addressed_guid
from app.store.buffer.buffer import Buffered
from app.store.entities import Entity


class Turns(NamedTuple):
    """With `are_exclusive`, no other request may be in flight beside those of a group."""

    groups: list[list[Buffered]]
    are_exclusive: bool


def parents_first(chosen: list[Entity]) -> Iterator[Entity]:
    """Where entities refer to each other, the one with the fewest parents to come goes first."""
    left = Counter(plain_name(entity.name) for entity in chosen)
    to_come = {entity: set(entity.parents & left.keys()) - {plain_name(entity.name)} for entity in chosen}
    while to_come:
        ready = (entity for entity, parents in to_come.items() if not parents)
        entity = next(ready, None) or min(to_come, key=lambda entity: len(to_come[entity]))
        del to_come[entity]
        left[name := plain_name(entity.name)] -= 1
        for parents in () if left[name] else to_come.values():
            parents.discard(name)
        yield entity


def in_turns(page: list[Buffered], rule: GuidRule, *, deletes_first: bool) -> Turns:
    """`deletes_first` keeps a child in the same page from linking to a row that is about to be deleted."""
    keyed = [record for record in page if addressed_guid(record.key) is None]
    groups = [keyed]
    if deletes_first and any(record.is_delete for record in keyed):
        groups = [[record for record in keyed if record.is_delete is wanted] for wanted in (True, False)]
    if len(keyed) == len(page):
        return Turns(groups, are_exclusive=len(groups) > 1)
    # A record that gives a GUID may mean the row of a key, and then the newer of the two goes last.
    sequences = {ADDRESS_MARK + guid: record.sequence for record in keyed for guid in rule.choices(record.key)}
    addressed = [record for record in page if addressed_guid(record.key) is not None]
    older = [record for record in addressed if record.sequence < sequences.get(record.key, 0)]
    newer = [record for record in addressed if record.sequence > sequences.get(record.key, 0)]
    return Turns([group for group in (older, *groups, newer) if group], are_exclusive=True)
