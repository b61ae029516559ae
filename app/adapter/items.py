"""A record while a run works on it."""

from dataclasses import dataclass, field
from typing import Literal

from app.meadow.reads import Row, Sighting
from app.records.fields import Reference
from app.records.jsonio import Record
from app.records.problems import Problem
from app.store.guid_map import Entry

Outcome = Literal["created", "updated", "unchanged", "deleted", "skipped", "waiting", "failed", "discarded"]


@dataclass(slots=True, eq=False)
class Identity:
    """A key, what the map says of it, and what Meadow showed when `Line.troubles` stood at `seen_at`."""

    key: str
    entry: Entry | None = None
    row: Row | None = None
    sightings: dict[str, Sighting | None] = field(default_factory=dict)
    seen_at: int = -1
    rounded_key: str | None = None
    rounded_rows: list[Row] = field(default_factory=list)  # What Meadow has under the rounded key.


@dataclass(slots=True, eq=False)
class Item(Identity):
    version: int = 0
    is_delete: bool = False
    held: bool = False
    may_have_landed: bool = False  # By an earlier request than the one that is being sent.
    inherited: int = 0
    size: int = 0
    text: str = ""
    guid: str = ""
    hooked_guid: str | None = None  # The one that the hook saw.
    drafted: Record = field(default_factory=dict)  # Before the hook.
    values: Record = field(default_factory=dict)
    references: list[tuple[Reference, object]] = field(default_factory=list)
    roundings: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    hash: str | None = None
    source: str | None = None
    unlinked: bool = False  # Written without a link that closes a cycle. Its outcome comes with the patch.
    open_links: tuple[str, ...] = ()  # Columns whose link is left out.
    restored: bool = False
    entry_changed: bool = False
    outcome: Outcome | None = None
    problem: Problem | None = None

    def conclude(self, outcome: Outcome, problem: Problem | None = None) -> None:
        self.outcome, self.problem = outcome, problem

    @property
    def awaits_patch(self) -> bool:
        return self.unlinked and self.outcome in ("created", "updated")


def undecided(items: list[Item]) -> list[Item]:
    return [item for item in items if item.outcome is None]
