"""What the commands print. Users' text is never read as markup or as terminal control."""

import codecs
import json
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import astuple, fields

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from app.api.views import Accepted, RunView
from app.errors import BridgeError
from app.ingest.refusals import Rejection
from app.mapping.reports import MappingWarning
from app.records.jsonio import to_text
from app.records.problems import HELD
from app.store.runs.problems import Example, ProblemGroup
from app.store.runs.progress import Counts
from app.store.runs.runs import OPEN_STATES

_MOST_LINES = 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # The last two ranges reorder a line.

output = Console(markup=False, emoji=False, highlight=False)
errors = Console(stderr=True, markup=False, emoji=False, highlight=False)
# A command that is suggested needs these too, to reach the same server or database.
target_flags = ContextVar("target_flags", default="")


class CommandError(BridgeError):
    """The command cannot go on, for a reason that its message gives."""


def say(line: str, console: Console = output) -> None:
    console.print(_plain(line), soft_wrap=True)


def _plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def data_output() -> Callable[[bytes], object]:
    """UTF-8 goes exactly into a file or a pipe. On a terminal, its control characters are spelled out."""
    if not sys.stdout.isatty():
        return sys.stdout.buffer.write
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def spelled_out(found: re.Match[str]) -> str:
        return found[0] if found[0] in "\n\t" else f"\\u{ord(found[0]):04x}"

    return lambda block: sys.stdout.buffer.write(_CONTROL.sub(spelled_out, decode(block)).encode())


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_json(value: object) -> None:
    """The text is escaped to ASCII, so that it is the same in any locale and cannot control the terminal."""
    print(re.sub(r"[^ -~]", lambda found: json.dumps(found[0])[1:-1], to_text(value)))


def show_table(
    names: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str, console: Console = output
) -> None:
    """No cell is cut or wrapped, since a cut count or key would mislead."""
    if not rows:
        say(if_empty, console)
        return
    cells = [names, *([_plain("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    are_counts = [all(isinstance(cell, int) for cell in column) for column in zip(*rows, strict=True)]
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, are_counts, strict=True))
        say("  ".join(padded).rstrip(), console)


def show_run(run: RunView, groups: Sequence[ProblemGroup], *, as_json: bool = False, console: Console = output) -> None:
    if as_json:
        show_json(vars(run) | {"problems": groups})
        return
    rows = [(step.entity, *astuple(step.counts)) for step in run.entities]
    if len(rows) != 1:
        rows.append(("all", *astuple(run.counts)))
    show_table(["entity", *(field.name for field in fields(Counts))], rows, "", console)
    for step in run.entities:
        for sample in step.samples:
            say(f"would send {step.entity} {to_text(sample)}", console)
    for group in groups:
        show_cause(
            "held" if group.is_held else group.severity, group.entity, group.code, group.count, group.examples, console
        )
    if run.retries:
        say(f"retries: {run.retries:,} requests to Meadow were repeated", console)
    if run.in_flight:
        say(f"in flight: {run.in_flight:,} of the remaining had been sent with no answer, and may have landed", console)
    if run.reverted_by:
        say(f"reverted by the run {run.reverted_by}", console)
    cause = run.error or run.trouble
    say(f"{'Dry run' if run.dry_run else 'Run'} {run.id}: {run.state}" + (f". {cause}" if cause else ""), console)


def show_cause(
    kind: str, entity: str, code: str, count: int, examples: Sequence[Example], console: Console = output
) -> None:
    """Held records get several examples, and then once the command that allows them."""
    first, *others = ("" if example.key is None else f"key {example.key}: " for example in examples)
    if kind != "held":
        return say(f"{kind}: {entity} {code} ({count:,}): {first}{examples[0].detail}", console)
    say(f"held: {entity} {code} ({count:,}), not written:", console)
    for subject, example in zip((first, *others), examples, strict=True):
        say(f"  {subject}{example.detail.partition(HELD)[0].strip()}", console)
    advice = examples[0].detail.partition(HELD)[2].strip()
    return say(f"  {advice} {target_flags.get()}".rstrip() if "meadow-bridge" in advice else f"  {advice}", console)


def show_rejections(rejected: Sequence[Rejection]) -> None:
    _show_some([f"rejected: {rejection.entity}: {rejection.located_detail}" for rejection in rejected])


def show_left_out(answer: Accepted) -> None:
    lines = [f"would remove {entity} {key}" for entity, keys in (answer.removed_keys or {}).items() for key in keys]
    if answer.held:  # A full list would bury the warning that these deletes are held.
        _show_some(lines, output)
    else:
        for line in lines:
            say(line)
    if answer.ignored:
        say(f"ignored: {answer.ignored:,} rows, which no mapping's Where wants")
    if answer.stale:
        say(f"stale: {answer.stale:,} records, for which a newer version is known")
    if answer.held and answer.removed:
        say(f"missing from the source: {answer.removed:,} keys")
    elif answer.removed is not None:
        say(f"removed: {answer.removed:,} keys, which the source has no more")


def show_warnings(warnings: Iterable[MappingWarning]) -> None:
    _show_some([f"warning: {f'{it.entity} {it.code}'.lstrip()} ({it.count:,}): {it.detail}" for it in warnings])


def _show_some(lines: list[str], console: Console = errors) -> None:
    for line in lines[:_MOST_LINES]:
        say(line, console)
    if len(lines) > _MOST_LINES:
        say(f"... and {len(lines) - _MOST_LINES:,} more", console)
