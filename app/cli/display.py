"""What the commands print. Users' text is never read as markup or as terminal control."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import astuple, fields

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from app.api.views import Accepted, RunView
from app.errors import BridgeError
from app.ingest.batch import Rejection
from app.mapping import MappingWarning
from app.records.jsonio import to_text
from app.store.problems import ProblemGroup
from app.store.progress import Counts
from app.store.runs import OPEN_STATES

_MOST_LINES = 20

output = Console(markup=False, emoji=False, highlight=False)
errors = Console(stderr=True, markup=False, emoji=False, highlight=False)


class CommandError(BridgeError):
    """The command cannot go on, for a reason that its message gives."""


def say(line: str, console: Console = output) -> None:
    console.print(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], line), soft_wrap=True)


async def watch(next_view: Callable[[], Awaitable[RunView]]) -> RunView:
    """Show a bar for each entity until the run ends. `next_view` sets the pace."""
    with Progress(
        TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), console=errors
    ) as progress:
        bars = {}
        while True:
            run = await next_view()
            for step in run.entities:
                if step.entity not in bars:
                    bars[step.entity] = progress.add_task(step.entity)
                progress.update(
                    bars[step.entity], total=step.counts.total, completed=step.counts.total - step.counts.remaining
                )
            if run.state not in OPEN_STATES:
                return run


def show_run(run: RunView, groups: Sequence[ProblemGroup]) -> None:
    table = Table("entity", box=None, pad_edge=False, padding=(0, 0, 0, 2))
    for field in fields(Counts):
        table.add_column(field.name, justify="right")
    for step in run.entities:
        table.add_row(step.entity, *map(str, astuple(step.counts)))
    if len(run.entities) != 1:
        table.add_row("all", *map(str, astuple(run.counts)))
    Console(width=max(output.width, 160), markup=False, highlight=False).print(table)  # A cut count would mislead.
    for step in run.entities:
        for sample in step.samples:
            say(f"would send {step.entity} {to_text(sample)}")
    for group in groups:
        example = group.examples[0]
        subject = f"key {example.key}: " if example.key is not None else ""
        say(f"{group.severity}: {group.entity} {group.code} ({group.count:,}): {subject}{example.detail}")
    say(f"{'Dry run' if run.dry_run else 'Run'} {run.id}: {run.state}" + (f". {run.error}" if run.error else ""))


def show_rejections(rejected: Sequence[Rejection]) -> None:
    _show_some([f"rejected: {one.entity}: {one.located_detail}" for one in rejected])


def show_left_out(answer: Accepted) -> None:
    for entity, keys in (answer.removed_keys or {}).items():
        for key in keys:
            say(f"would remove {entity} {key}")
    if answer.ignored:
        say(f"ignored: {answer.ignored:,} rows, which no mapping's Where wants")
    if answer.stale:
        say(f"stale: {answer.stale:,} records, for which a newer version is known")
    if answer.removed is not None:
        held = f"; {answer.held:,} of these deletes are held" if answer.held else ""
        say(f"removed: {answer.removed:,} keys, which the source has no more{held}")


def show_warnings(warnings: Iterable[MappingWarning]) -> None:
    _show_some([f"warning: {one.entity} {one.code} ({one.count:,}): {one.detail}" for one in warnings])


def _show_some(lines: list[str]) -> None:
    for line in lines[:_MOST_LINES]:
        say(line, errors)
    if len(lines) > _MOST_LINES:
        say(f"... and {len(lines) - _MOST_LINES:,} more", errors)
