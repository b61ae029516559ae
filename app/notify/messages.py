"""What a notification says. It has counts, codes and field names, and no key or value of any record."""

import re
from collections.abc import Sequence
from dataclasses import replace

from app.api.views import RunView, moment
from app.notify.receivers import AlertKind, EventName
from app.records.holds import allow_command
from app.records.jsonio import Record, to_text
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import Run

_MOST_CAUSES = 20
_HEADLINES: dict[EventName, str] = {
    "failed": "a run failed",
    "partial": "some records failed or wait",
    "held": "records are held",
    "stalled": "delivery has stalled",
    "recovered": "recovered",
    "succeeded": "a run succeeded",
}
_ENDINGS: dict[AlertKind, str] = {
    "failed": "Runs get through again.",
    "partial": "The records that failed or waited are delivered or discarded.",
    "held": "No record is held any more.",
    "stalled": "Delivery is no longer stalled.",
}


def describe(system: str, run: Run | None, groups: Sequence[ProblemGroup], public_url: str | None) -> Record:
    """A message has the run as the API shows it, less its samples, and its causes and address on the status page."""
    view = RunView.of(replace(run, entities=[replace(step, samples=[]) for step in run.entities])) if run else None
    causes = [
        {"entity": group.entity, "code": group.code, "field": group.field, "count": group.count}
        | (
            {"allow": allow_command([group.code], system, group.entity)}
            if group.is_held and run and run.request.delivers
            else {}
        )
        for group in groups
    ]
    url = public_url and f"{public_url}#/{f'runs/{run.id}' if run else ''}"
    return {**(vars(view) if view else {"system": system}), "causes": causes[:_MOST_CAUSES], "url": url}


def body(event: EventName, at: float, data: Record, stall: str | None, ended: Sequence[AlertKind]) -> str:
    detail = " ".join(map(_ENDINGS.__getitem__, ended)) or (stall if event == "stalled" else data.get("error"))
    more = {"detail": detail, **({"recovered_from": ended} if ended else {})}
    return to_text({"type": f"run.{event}", "timestamp": moment(at), "data": data | more})


def in_words(message: Record) -> tuple[str, str]:
    """Return a title and a text for people."""
    data = message["data"]
    outcomes = data.get("counts", {}).items()
    counts = ", ".join(f"{count:,} {name}" for name, count in outcomes if count and name != "total")
    lines = [
        data["detail"],
        f"Run {data['id']} ({data['kind']}, {data['state']}): {counts or 'no records'}." if "id" in data else None,
        *map(_cause_in_words, data["causes"]),
        data["url"],
    ]
    headline = _HEADLINES[message["type"].removeprefix("run.")]
    return f"Meadow Bridge, system {data['system']}: {headline}", "\n".join(filter(None, lines))


def _cause_in_words(cause: Record) -> str:
    # A sender chooses its field names, and a chat would read @, < and the like as mentions or links.
    field = re.sub(r"[^\w ]", "?", cause["field"] or "")
    line = f"{cause['entity']}: {cause['count']:,} {cause['code']} {field}".strip()
    return f"{line}. See `meadow-bridge problems`. If they are right: {cause['allow']}" if "allow" in cause else line
