"""What the couriers of one run share, and so what each can expect of a parent that is missing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from app.adapter.deferred import Deferred, Stage
from app.adapter.items import Item
from app.adapter.journal import Journal
from app.adapter.links import Gap, Links
from app.records.guids import GuidRule
from app.records.keys import ADDRESS_MARK
from app.store.entities import Entity


@dataclass
class Shift:
    journal: Journal
    links: Links
    parents: set[str]  # Plain names of the entities that any record of the run refers to.
    upcoming: set[str]  # Entities that the first pass has not finished.
    deferred: Deferred = field(default_factory=Deferred)
    pretend_ids: Iterator[int] = field(default_factory=lambda: count(-1, -1))

    def put_off(self, entity: Entity, rule: GuidRule, policy: str, item: Item, gaps: list[Gap], stage: Stage) -> bool:
        """Deal with an item's missing parents; True means that the run comes back to it."""
        coming = [gap for gap in gaps if self._may_come(gap, stage)]
        missing = [gap for gap in gaps if gap not in coming]
        if missing and policy == "wait":
            item.conclude("waiting", missing[0].problem("warning", "Post it, and run again."))
        elif missing and policy == "fail":
            item.conclude("failed", missing[0].problem("error", "Post it, and retry."))
        elif coming and stage is Stage.FIRST:
            guid = item.entry.guid if item.entry else next(rule.choices(item.key), "")
            parents = [(gap.parent.entity, gap.parent.key) for gap in coming]
            self.deferred.add((entity.name, item.key), (entity.name, ADDRESS_MARK + guid), item.size, parents)
            return True
        else:
            item.unlinked, item.open_links = bool(coming), tuple(gap.reference.column for gap in gaps)
            outcome = "The link was left out, so a row that already exists keeps its old one."
            item.warnings += [gap.problem("warning", outcome) for gap in missing]
        return False

    def _may_come(self, gap: Gap, stage: Stage) -> bool:
        parent = gap.parent
        if parent.system != self.journal.claim.system:
            return False
        if stage is Stage.FIRST:
            return parent.entity in self.upcoming or parent.entity in self.deferred.entities
        return stage is Stage.UNLINKED and self.deferred.holds((parent.entity, parent.key))
