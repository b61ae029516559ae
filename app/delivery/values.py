"""What each stage of a delivery hands to the next: Taken, Drafted, Linked, Marshaled, Write, and at last Result.

A record that needs no further stage, such as one that has failed, leaves as a Result at once.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from app.delivery.finder import Location
from app.records.fields import Reference
from app.records.jsonio import Record
from app.records.keys import ADDRESS_MARK
from app.records.problems import Parent, Problem, Severity, quoted
from app.store.guid_map import Entry

Outcome = Literal["created", "updated", "unchanged", "deleted", "skipped", "waiting", "failed", "discarded"]


class Result(Struct, frozen=True):
    """`entry` is what to remember of the key from now on, if that changes."""

    key: str
    position: int
    sequence: int
    outcome: Outcome
    problem: Problem | None = None
    warnings: Sequence[Problem] = ()
    entry: Entry | None = None
    awaits_patch: bool = False  # It was written without a link that closes a cycle, and counts once that is added.

    @property
    def is_final(self) -> bool:
        """Whether it counts in the run, and decides if the record stays in the buffer."""
        return not self.awaits_patch and self.outcome != "discarded"


class Taken(Struct, frozen=True):
    """A buffered record, with what we remember of its key."""

    key: str
    text: str
    entry: Entry | None
    roundings: Mapping[str, str]
    rounded_key: str | None
    position: int = 0
    sequence: int = 0
    is_delete: bool = False
    sent: bool = False  # An earlier run's request with this record may have reached Meadow.
    inherited: int = 0
    size: int = 0

    def result(
        self,
        outcome: Outcome,
        problem: Problem | None = None,
        warnings: Sequence[Problem] = (),
        entry: Entry | None = None,
        *,
        awaits_patch: bool = False,
    ) -> Result:
        return Result(self.key, self.position, self.sequence, outcome, problem, warnings, entry, awaits_patch)


class Drafted(Struct, frozen=True):
    """Its values are fitted to the schema. A delete has none."""

    taken: Taken
    values: Record
    references: Sequence[tuple[Reference, object]] = ()
    warnings: Sequence[Problem] = ()


class MissingParent(Struct, frozen=True):
    """A reference whose parent has no live row."""

    reference: Reference
    parent: Parent

    def problem(self, severity: Severity, consequence: str) -> Problem:
        parent, reference = self.parent, self.reference
        if reference.by_guid:
            named = f"GUID {quoted(parent.key.removeprefix(ADDRESS_MARK))}"
        else:
            named = f"key {quoted(parent.key)}"
        where = f" of system {parent.system}" if reference.system else ""
        detail = f"{parent.entity} with {named}{where} is not in Meadow, or is deleted there. {consequence}"
        return Problem("missing_reference", detail, reference.field, severity, parent)


class Linked(Struct, frozen=True):
    """Its values include the IDs of its parents, but for the `missing` ones."""

    taken: Taken
    values: Record
    warnings: Sequence[Problem]
    link_columns: Sequence[str] = ()
    missing: Sequence[MissingParent] = ()
    needs_patch: bool = False  # A missing parent is in a cycle with it, so it is written again once both have rows.


class Marshaled(Struct, frozen=True):
    """Its values are final. Without a `hash`, a repeat of it is never skipped."""

    linked: Linked
    values: Record
    warnings: Sequence[Problem]
    hash: str | None = None
    repeat_digest: str | None = None
    hook_guid: str | None = None  # The GUID that a hook was shown.

    @property
    def taken(self) -> Taken:
        return self.linked.taken


class Write(Struct, frozen=True):
    """A record that has its GUID, in `entry`, and its row, in `location`, unless it is new."""

    record: Marshaled
    entry: Entry
    location: Location
    row_warnings: Sequence[Problem] = ()

    @property
    def taken(self) -> Taken:
        return self.record.linked.taken

    def confirmed(self, entry: Entry, *, was_new: bool) -> Result:
        record, taken = self.record, self.taken
        outcome: Outcome = "deleted" if taken.is_delete else "created" if was_new else "updated"
        warnings = [*record.warnings, *self.row_warnings] if self.row_warnings else record.warnings
        return taken.result(outcome, None, warnings, entry, awaits_patch=record.linked.needs_patch)
