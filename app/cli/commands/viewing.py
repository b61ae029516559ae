"""The commands that show how things stand: `status`, `runs`, `problems` and `history`."""

import re
from typing import Annotated

from typer import Argument, Option

from app.api.http.exports import ExportFormat
from app.api.views import RunView
from app.cli import flags, selecting
from app.cli.client import Client, Query, path_of, run_path
from app.cli.display import CommandError, data_output, say, show_cause, show_json, show_run, show_table
from app.cli.targets import connected
from app.records.jsonio import Record, to_text
from app.store.runs.problems import Example
from app.store.runs.runs import RunKind, RunState

_AnySystem = Annotated[str | None, Option(help="Default: all that the key may see.")]
_Limit = Annotated[int, Option(min=1, help="The most that are listed.")]
_COUNTS = ("pending", "waiting", "failed", "deletes", "held", "mapped")


async def status(system: _AnySystem = None, common: flags.Common = flags.Common()) -> None:
    """Show each system: its Meadow, its buffers and its last run."""
    async with connected(common) as client:
        found = [await _standing(client, view) for view in await _systems(client, system)]
    if common.as_json:
        show_json({"items": found})
        return
    for position, view in enumerate(found):
        if position:
            say("")
        _show_system(view)


async def runs(
    run: Annotated[str | None, Argument(help="Show this run, by its ID or the last eight characters of it.")] = None,
    system: _AnySystem = None,
    state: Annotated[RunState | None, Option(help="Only the runs in this state.")] = None,
    kind: Annotated[RunKind | None, Option(help="Only the runs of this kind.")] = None,
    no_routine: Annotated[bool, Option("--no-routine", help="Leave out small automatic runs with no problem.")] = False,
    limit: _Limit = 20,
    common: flags.Common = flags.Common(),
) -> None:
    """List the latest runs, or show one with its problems."""
    filters = {"system": system, "state": state, "kind": kind, "routine": "false" if no_routine else None}
    if run is not None and any(filters.values()):
        raise CommandError("Filters are for the list. Leave them out, or leave out the run.")
    async with connected(common) as client:
        if run is not None:
            view = await client.get(run_path(run), RunView)
            show_run(view, await client.problem_groups(view), as_json=common.as_json)
        elif common.as_json:
            show_json({"items": await client.items("/v1/runs", filters, limit)})
        else:
            rows = [_run_row(listed) for listed in await client.items("/v1/runs", filters, limit)]
            show_table(("run", "system", "kind", "state", "requested", "entities", "outcome"), rows, "No runs.")


async def problems(
    entity: selecting.AnyEntity = None,
    system: _AnySystem = None,
    filters: selecting.Filters = selecting.Filters(),
    records: Annotated[bool, Option("--records", help="List the records of ENTITY, in place of the groups.")] = False,
    export: Annotated[
        ExportFormat | None, Option("--format", help="Write all those records to standard output in this format.")
    ] = None,
    limit: _Limit = 100,
    common: flags.Common = flags.Common(),
) -> None:
    """Show what is not delivered, by cause."""
    if (records or export) and entity is None:
        raise CommandError("--records and --format need an entity, as in: problems Customer --records")
    if export and common.as_json:
        raise CommandError("Give --format or --json, not both.")
    async with connected(common) as client:
        if not (records or export):
            return await _show_groups(client, system, entity, vars(filters), common.as_json)
        path = f"{await selecting.entity_path(client, system, entity)}/records"
        if export:
            return await client.download(path, vars(filters) | {"format": export, "spreadsheet": True}, data_output())
        return _show_records(await client.items(path, vars(filters), limit + 1), limit, common.as_json)


async def history(
    entity: str,
    keys: Annotated[list[str] | None, Argument(help="Default: all keys.")] = None,
    system: flags.System = None,
    limit: _Limit = 20,
    common: flags.Common = flags.Common(),
) -> None:
    """Show what was written to Meadow, newest first, and what was there before."""
    async with connected(common) as client:
        path = f"{await selecting.entity_path(client, system, entity)}/history"
        writes = await client.items(path, {"key": keys or None}, limit)
    if common.as_json:
        return show_json({"items": writes})
    rows = [
        (_time(write["at"]), write["key"], write["outcome"], write["id"], write["run_id"], _change(write))
        for write in writes
    ]
    return show_table(
        ("at", "key", "outcome", "ID", "run", "change"), rows, "No writes. They are kept for HistoryDays."
    )


async def _systems(client: Client, only: str | None) -> list[Record]:
    views = await client.items("/v1/systems")
    if only is not None and all(view["system"] != only for view in views):
        raise CommandError(f"There is no system {only}. Use one of {', '.join(view['system'] for view in views)}.")
    return [view for view in views if only in (None, view["system"])]


async def _standing(client: Client, view: Record) -> Record:
    path, latest = path_of(view["system"]), await client.items("/v1/runs", {"system": view["system"]}, 1)
    entities, meadow = await client.items(f"{path}/entities"), await client.get(f"{path}/meadow", Record)
    groups = await selecting.groups_of(client, view["system"], [entity for entity in entities if entity["held"]], {})
    held = [group for group in groups if group["held"]]
    return view | {"held": held, "meadow": meadow, "entities": entities, "last_run": next(iter(latest), None)}


def _show_system(view: Record) -> None:
    say(f"System {view['system']}")
    for server in view["meadow"]["servers"]:
        say(f"{'Meadow' if server['answers'] else 'Trouble with Meadow'} at {server['url']}: {server['detail']}")
    if run := view["last_run"]:
        cause = run["error"] or run["trouble"] or ""
        say(f"Last run {run['id']} ({_kind(run)}, {run['state']}): {_outcome(run)}. {cause}".rstrip())
    if view["auto_run_paused"]:
        say("A cancel has paused automatic runs, until someone starts a run.")
    if view["rejected_events"]:
        say(f"Rejected events: {view['rejected_events']:,}")
    rows = [(entity["entity"], *(entity[name] for name in _COUNTS)) for entity in view["entities"]]
    show_table(("entity", *_COUNTS), rows, "No records have been posted.")
    _show_held(view["held"])


def _show_held(groups: list[Record]) -> None:
    for group in (group for group in groups if group["held"]):
        examples = [Example(**example) for example in group["examples"]]
        show_cause("held", group["entity"], group["code"], group["held"], examples)


async def _show_groups(client: Client, system: str | None, entity: str | None, filters: Query, as_json: bool) -> None:
    groups, is_known = [], entity is None
    for name in (view["system"] for view in await _systems(client, system)):
        views = [view for view in await selecting.entities_of(client, name, None) if entity in (None, view["entity"])]
        groups += await selecting.groups_of(client, name, views, filters)
        is_known |= bool(views)
    if not is_known:
        raise CommandError(f"No records of {entity} have been posted. `status` lists the entities.")
    if as_json:
        return show_json({"items": groups})
    names = ("system", "entity", "state", "code", "field", "count", "deletes")
    rows = [(*(group[name] for name in names), _examples(group)) for group in groups]
    show_table((*names, "example"), rows, "No such record is buffered.")
    return _show_held(groups)


def _show_records(records: list[Record], limit: int, as_json: bool) -> None:
    if as_json:
        show_json({"items": records[:limit], "has_more": len(records) > limit})
        return
    rows = list(map(_record_row, records[:limit]))
    show_table(("key", "state", "write", "code", "field", "detail"), rows, "No such record is buffered.")
    if len(records) > limit:
        say(f"These are the first {limit:,}. Raise --limit, or export all with --format.")


def _run_row(run: Record) -> tuple[object, ...]:
    state = f"{run['state']}, reverted" if run["reverted_by"] else run["state"]
    entities = ", ".join(step["entity"] for step in run["entities"])
    return run["id"], run["system"], _kind(run), state, _time(run["created_at"]), entities, _outcome(run)


def _examples(group: Record) -> str:
    if group["held"]:
        return "held; see below"
    return " ".join(f"{example['key']}: {example['detail']}" for example in group["examples"])


def _record_row(record: Record) -> tuple[object, ...]:
    cause = ((record["problem"] or {}).get(name) for name in ("code", "field", "detail"))
    return record["key"], record["state"], "delete" if record["is_delete"] else "upsert", *cause


def _kind(run: Record) -> str:
    kind = "repair" if run["request"]["repair"] else run["kind"]
    return f"dry {kind}" if run["dry_run"] else str(kind)


def _outcome(run: Record) -> str:
    parts = (f"{count:,} {name}" for name, count in run["counts"].items() if count and name != "total")
    return ", ".join(parts) or "no records"


def _time(moment: str) -> str:
    return f"{moment[:10]} {moment[11:19]} UTC"


def _change(write: Record) -> str:
    if write["sent"] is None:
        return "(its content is not kept)"
    before = write["before"] or {}
    sent = write["sent"]
    changed = [name for name in sent if name in before and _as_stored(before[name]) != _as_stored(sent[name])]
    changes = (f"{name}: {to_text(before[name])} -> {to_text(sent[name])}" for name in changed)
    return "; ".join((*changes, *(f"{name}: {to_text(value)}" for name, value in sent.items() if name not in changed)))


def _as_stored(value: object) -> str:
    """Meadow gives a date back with a T and a Z, and a number with all its decimal places."""
    text = re.sub(r"^([0-9-]{10})T([0-9:.]+)Z$", r"\1 \2", str(int(value) if isinstance(value, bool) else value))
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"[0-9 :-]+\.[0-9]+", text) else text
