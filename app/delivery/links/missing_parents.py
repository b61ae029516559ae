"""A record whose parent is missing waits, fails, goes without the link, or is deferred."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from app.delivery.links.deferral import Deferred, Pass
from app.delivery.locate.value_finder import names_by_values
from app.delivery.model.options import Target
from app.delivery.model.values import Linked, MissingParent, Result
from app.records.identity.keys import ADDRESS_MARK, spellings
from app.records.values.matching import ANY_SYSTEM

_POST_IT = "Post it, and run again. If another system has it, name that in References."
_LEFT_OUT = "The link was left out, so a row that already exists keeps its old one."


class MissingParentPolicy:
    """`upcoming` are the entities that the run's first pass has not finished."""

    def __init__(self, system: str, upcoming: Iterable[str]) -> None:
        self._system = system
        self.upcoming, self.deferred = set(upcoming), Deferred()

    def apply(self, target: Target, records: Iterable[Linked], this_pass: Pass) -> tuple[list[Linked], list[Result]]:
        """A record that is deferred is in neither list."""
        policy, passed, results = target.options.adapter.on_missing_reference, [], []
        for record in records:
            if not record.missing:
                passed.append(record)
                continue
            coming = [missing for missing in record.missing if self._may_come(missing, this_pass)]
            absent = [missing for missing in record.missing if missing not in coming]
            if absent and policy == "wait":
                results.append(record.taken.result("waiting", absent[0].problem("warning", _POST_IT)))
            elif absent and policy == "fail":
                results.append(record.taken.result("failed", absent[0].problem("error", "Post it, and retry.")))
            elif coming and this_pass is Pass.FIRST:
                self.defer(target, record, coming)
            else:
                warnings = [*record.warnings, *(missing.problem("warning", _LEFT_OUT) for missing in absent)]
                passed.append(replace(record, warnings=warnings, needs_patch=bool(coming)))
        return passed, results

    def _may_come(self, missing: MissingParent, this_pass: Pass) -> bool:
        parent = missing.parent
        if parent.system not in (self._system, ANY_SYSTEM):
            return False
        if this_pass is Pass.FIRST:
            return parent.entity in self.upcoming or parent.entity in self.deferred.entities
        return this_pass is Pass.UNLINKED and self.deferred.holds((parent.entity, parent.key))

    def defer(self, target: Target, record: Linked, coming: Sequence[MissingParent] = ()) -> None:
        entity, taken = target.entity.name, record.taken
        guid = taken.entry.guid if taken.entry else next(target.finder.rule.choices(taken.key), "")
        parents = [(missing.parent.entity, missing.parent.key) for missing in coming]
        names = [
            ADDRESS_MARK + guid,
            *spellings(taken.key)[1:],
            *(name.key for name in names_by_values(entity, target.match_column_sets, record.values)),
        ]
        self.deferred.add((entity, taken.key), [(entity, name) for name in names], taken.size, parents)
