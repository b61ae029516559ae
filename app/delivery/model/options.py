"""How one entity is to be delivered in one run."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from app.delivery.locate.finder import RowFinder
from app.delivery.model.hooks import Hooks
from app.delivery.model.values import Result, Taken, Write
from app.records.holds import reason_to_hold
from app.records.jsonio import Record
from app.records.options import AdapterOptions, MarshalHook
from app.records.problems import Problem
from app.records.schema import Column
from app.records.values.matching import MatchRules
from app.store.entities import Entity
from app.store.keys.guid_map import Entry
from app.store.runs.progress import EntityProgress
from app.store.runs.runs import RunRequest

OnPayload = Callable[[str, Write, Record], None]  # It gets all that a dry run would send, with the entity's name.


@dataclass(frozen=True)
class Overrides:
    """What a program that calls an adapter, or a run that passes another, can ask for beyond a run's request."""

    hook: MarshalHook | None = None
    keys: Mapping[str, Collection[str]] | None = None  # By entity. The run takes no others.
    bulk: bool | None = None
    on_payload: OnPayload | None = None
    reads_before: bool = False  # A dry run then finds out what its writes would replace.
    edits: Mapping[str, MarshalHook] = field(default_factory=dict)
    is_passing: bool = False


class LoadOptions:
    def __init__(
        self, adapter: AdapterOptions, request: RunRequest, step: EntityProgress, overrides: Overrides
    ) -> None:
        self.adapter, self.request = adapter, request
        self.hooks = Hooks(overrides.hook or adapter.marshal_hook, overrides.edits)
        is_large = step.counts.total > adapter.record_threshold_for_bulk_upsert
        self.bulk = is_large if overrides.bulk is None else overrides.bulk
        self.batch_size = adapter.bulk_upsert_batch_size if self.bulk else 1
        self.high_water_mark = step.high_water_mark
        self.delete_budget = None if step.delete_budget is None else step.delete_budget - step.counts.deleted
        self.sends_unchanged = request.force or request.repair
        keeps_history = adapter.keep_records and adapter.history_days > 0
        self.keeps_before = overrides.reads_before if request.dry_run else keeps_history


@dataclass(frozen=True)
class Target:
    """An entity and its table in Meadow. `is_parent` tells that some record of the run may refer to it."""

    entity: Entity
    finder: RowFinder
    options: LoadOptions
    rules: MatchRules
    is_parent: bool
    match_column_sets: Sequence[tuple[Column, ...]]  # The sets of columns by which anything may look for its rows.
    surveyed: Mapping[str, Sequence[Problem]]  # What the run's survey has found, and not stored, by key.
    settled: Set[str]  # These are the codes of the doubts that it has found groundless.
    # A dry run stores no merge, so it notes here the entries that have changed their key, and the keys that are gone.
    moved: dict[str, Entry] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)

    def held(self, taken: Taken, doubts: Sequence[Problem]) -> Result:
        reason = reason_to_hold(doubts, self.entity.system, self.entity.name)
        if not taken.is_buffered:
            reason = replace(doubts[0], how_to_allow="If it is right, run this again with --allow-deletes.")
        return Result(taken, "waiting", reason, [doubt for doubt in doubts[1:] if doubt not in taken.warnings])
