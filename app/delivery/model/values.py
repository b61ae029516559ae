"""What each stage of a delivery hands to the next: Taken, Drafted, Linked, Marshaled, Write, and at last Result.

A record that needs no further stage, such as one that has failed, leaves as a Result at once. A rewrite, which comes
from what we remember and not from the buffer, starts as Marshaled.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from app.delivery.locate.finder import Location
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import Reference
from app.records.identity.keys import ADDRESS_MARK
from app.records.incoming import NO_ORIGIN, Origin
from app.records.jsonio import Record, encode
from app.records.kept import Kept
from app.records.problems import BadRecord, Parent, Problem, Severity, quoted, strictly
from app.records.values.matching import Sought
from app.records.versions import KeyVersions
from app.store.keys.guid_map import Drift, Entry
from app.store.keys.history import Merge

Outcome = Literal["created", "updated", "unchanged", "deleted", "skipped", "waiting", "failed", "discarded"]


class Result(Struct, frozen=True):
    """`entry` is what to remember of the key from now on, if that changes, and `record` what to add to its content."""

    taken: "Taken"
    outcome: Outcome
    problem: Problem | None = None
    warnings: Sequence[Problem] = ()
    entry: Entry | None = None
    record: "Marshaled | None" = None
    entry_before: Entry | None = None  # For a write: the entry that was stored while it was in flight.
    gives_up_row: bool = False  # The key leaves the map, since its match came to nothing.
    other_faults: Sequence[Problem] = ()  # The record's further faults, after `problem`.
    landed: Record | None = None  # What an interrupted write has left in other columns than this one sends.

    @property
    def key(self) -> str:
        return self.taken.key

    def with_origin(self) -> "Result":
        """Give the problems their place in the file, and add the warnings from reading the record."""
        taken, place = self.taken, self.taken.origin.place
        if not (taken.warnings or (place and (self.problem or self.warnings))):
            return self
        reported = {self.problem and self.problem.code, *(problem.code for problem in self.other_faults)}
        return replace(
            self,
            problem=self.problem and self.problem.at(place),
            other_faults=[problem.at(place) for problem in self.other_faults],
            warnings=[
                *(problem for problem in taken.warnings if problem.code not in reported),
                *(problem.at(place) for problem in self.warnings),
            ],
        )

    @property
    def is_write(self) -> bool:
        return self.outcome in ("created", "updated", "deleted")

    @property
    def counted_as(self) -> Outcome:
        """A write that a revert could make only in part still leaves something to do."""
        return "failed" if self.problem and self.is_write else self.outcome

    @property
    def awaits_patch(self) -> bool:
        """The record was written without a link that closes a cycle, and counts once that is added."""
        return self.record is not None and self.record.linked.needs_patch

    @property
    def is_final(self) -> bool:
        return self.outcome != "discarded" and not self.awaits_patch


class Reverted(Struct, frozen=True):
    """What a revert has worked out for one key, beside the values that it sends."""

    run_id: str
    kept: Kept
    drift: Drift | None
    forced: list[str]  # The columns in which it overrides a later change.
    shared_values: Record  # Where several keys keep a value for a reverted column, this one wins from now on.
    versions: Mapping[str, tuple[KeyVersions, KeyVersions]]  # For each key of the row: as read, and as wanted.
    exceptions: Sequence[Problem]  # These say what it leaves alone.
    unmatches: bool  # The key leaves the map, since only the reverted write had given it the row.


class ForeignChild(NamedTuple):
    """A row that someone else has linked, through `column`, to the row of a key that is merged away."""

    entity: str
    column: str
    row: MeadowRow


class Taken(Struct, frozen=True):
    """A record, with its key's entry. Only a buffered one has a `text` and a `sequence`."""

    key: str
    text: str
    entry: Entry | None
    roundings: Mapping[str, str]
    position: int = 0
    sequence: int = 0
    is_delete: bool = False
    sent: bool = False  # An earlier run's request with this record may have reached Meadow.
    inherited: int = 0
    size: int = 0
    is_counted: bool = True  # False where the run has counted the key already.
    reverted: Reverted | None = None
    merge: Merge | None = None
    foreign_children: Sequence[ForeignChild] = ()
    row_guid: str | None = None  # The Meadow GUID that the record gives beside its key.
    was_tried: bool = False  # An earlier run has left it in the buffer.
    was_refused: bool = False  # Meadow refused it in its last run.
    warnings: Sequence[Problem] = ()  # From before it was marshaled. They name their place already.
    origin: Origin = NO_ORIGIN  # As it is stored.
    allowed: frozenset[str] = frozenset()  # The codes that the options, the run or the origin have consented to.
    is_strict: bool = False
    request_id: str | None = None

    @property
    def is_buffered(self) -> bool:
        return self.sequence > 0

    def refuse_if_strict(self, warnings: Iterable[Problem]) -> None:
        if self.is_strict and (errors := [strictly(found) for found in warnings if found.code not in self.allowed]):
            raise BadRecord.of(*errors)

    def result(self, outcome: Outcome, problem: Problem | None = None, entry: Entry | None = None) -> Result:
        return Result(self, outcome, problem, (), entry)

    def failed(self, bad: BadRecord) -> Result:
        return Result(self, "failed", bad.problem, other_faults=bad.others)

    def held_up(self, problem: Problem, entry: Entry | None = None) -> Result:
        return self.result("waiting" if problem.severity == "warning" else "failed", problem, entry)


class Drafted(Struct, frozen=True):
    """The record's values are fitted to the schema. A delete has none."""

    taken: Taken
    values: Record
    references: Sequence[tuple[Reference, object]] = ()
    warnings: Sequence[Problem] = ()


class MissingParent(Struct, frozen=True):
    """A reference whose parent has no live row."""

    reference: Reference
    parent: Parent
    sought: Sought | None = None

    def problem(self, severity: Severity, consequence: str) -> Problem:
        parent, reference = self.parent, self.reference
        if self.sought:
            named = str(self.sought)
        elif reference.by_guid:
            named = f"GUID {quoted(parent.key.removeprefix(ADDRESS_MARK))}"
        else:
            named = f"key {quoted(parent.key)}"
        where = f" of system {parent.system}" if reference.system and not self.sought else ""
        detail = f"{parent.entity} with {named}{where} is not in Meadow, or is deleted there. {consequence}"
        return Problem(Code.MISSING_REFERENCE, detail, reference.field, severity, parent)


class Linked(Struct, frozen=True):
    """The record's values include the IDs of its parents, but for the `missing` ones."""

    taken: Taken
    values: Record
    warnings: Sequence[Problem]
    links: Mapping[str, Parent] = {}  # The parent of each column that holds an ID.
    missing: Sequence[MissingParent] = ()
    needs_patch: bool = False  # A missing parent is in a cycle with it, so it is written again once both have rows.
    has_references: bool = False  # With references, the same text may come to other values another time.


class Marshaled(Struct, frozen=True):
    """The record's values are final. Without a `hash`, a repeat of it is never skipped."""

    linked: Linked
    values: Record
    warnings: Sequence[Problem]
    hash: str | None = None
    repeat_digest: str | None = None
    hook_guid: str | None = None  # The GUID that a hook was shown.
    blanks: frozenset[str] = frozenset()  # The columns for which the source has given no value.
    from_kept: Record = {}  # A row that is made again or restored gets these values too.

    @property
    def taken(self) -> Taken:
        return self.linked.taken

    def within(self, columns: Set[str] | None) -> "Marshaled":
        if columns is None or self.values.keys() <= columns:
            return self
        left_out = self.values.keys() - columns
        values = {name: value for name, value in self.values.items() if name in columns}
        return replace(
            self, values=values, warnings=[problem for problem in self.warnings if problem.field not in left_out]
        )


class Write(Struct, frozen=True):
    """A record that has its GUID, in `entry`, and its row, in `location`, unless it is new."""

    record: Marshaled
    entry: Entry
    location: Location
    row_warnings: Sequence[Problem] = ()
    writable: Set[str] | None = None  # The only columns that it may have.
    problem_if_gone: Problem | None = None  # Set where it may neither create its row nor restore it.
    landed: Record | None = None  # What an interrupted write has left in other columns.

    @property
    def taken(self) -> Taken:
        return self.record.linked.taken

    def confirmed(self, entry: Entry, *, was_new: bool) -> Result:
        record, taken = self.record, self.taken
        outcome: Outcome = "deleted" if taken.is_delete else "created" if was_new else "updated"
        warnings = [*record.warnings, *self.row_warnings] if self.row_warnings else record.warnings
        exceptions = taken.reverted.exceptions if taken.reverted else ()
        problem, others = exceptions[0] if exceptions else None, exceptions[1:]
        return Result(taken, outcome, problem, warnings, entry, record, self.entry, False, others, self.landed)


def rewrite(
    entry: Entry,
    values: Record,
    links: Mapping[str, Parent],
    *,
    run_id: str,
    is_delete: bool = False,
    values_hash: str | None = None,
    warnings: Sequence[Problem] = (),
    reverted: Reverted | None = None,
) -> Marshaled:
    """Make a write of `values` to the key's row. With `is_delete`, the row is deleted afterwards."""
    taken = Taken(
        entry.key,
        "",
        entry,
        {},
        is_delete=is_delete,
        sent=entry.before is not None,
        size=len(encode(values)),
        is_counted=entry.run_id != run_id,
        reverted=reverted,
    )
    sent_links = {column: parent for column, parent in links.items() if column in values}
    return Marshaled(Linked(taken, values, warnings, sent_links), values, warnings, values_hash)
