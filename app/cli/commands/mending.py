"""The commands that change something: `retry`, `discard`, `reconcile` and `revert`."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer
from typer import Argument, Option

from app.api.views import RunView
from app.cli import flags, selecting
from app.cli.client import Client, path_of, read, run_path
from app.cli.display import CommandError, counted, errors, say, show_json, show_run
from app.cli.targets import connected
from app.records.codes import Code
from app.records.holds import DELETE_DOUBTS
from app.records.jsonio import Record
from app.store.buffer.buffer import Discarded
from app.store.runs.runs import RunRequest

_Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
_DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]


async def retry(
    entity: selecting.AnyEntity = None,
    system: flags.System = None,
    code: selecting.Code = None,
    field: selecting.Field = None,
    allow: flags.Allow = None,
    allow_deletes: flags.AllowDeletes = False,
    dry_run: _DryRun = False,
    yes: _Yes = False,
    common: flags.Common = flags.Common(),
) -> None:
    """Try failed, waiting and pending records. It asks before it allows. Exits with 1 if any is left."""
    named = entity and [entity]
    asked = flags.run_request(
        entities=named, code=code, field=field, allow=allow or [], allow_deletes=allow_deletes, dry_run=dry_run
    )
    if code == Code.DELETES_HELD and code not in asked.allowed:
        raise CommandError("Held deletes stay held without consent. Add --allow-deletes, or discard them.")
    async with connected(common) as client:
        meant = await selecting.system_meant(client, system, entity)
        views = await selecting.entities_of(client, meant, entity)
        # Consent is for the entity that was named, so its parents then stay out of the run.
        entities = entity and [entity, *(() if asked.allowed else views[0]["ancestors"])]
        if code and not await selecting.groups_of(client, meant, views, {"code": code, "field": field}):
            raise CommandError("No buffered record has that cause. `problems` lists the causes.")
        groups = await selecting.groups_of(client, meant, views, {}) if asked.allowed and not dry_run else []
        if allowed := list(_consented_to(asked, views, groups)):
            _confirm(f"{' and '.join(allowed)}?", yes)
        await _run(client, meant, asked.model_copy(update={"entities": entities}), common.as_json)


async def discard(
    entity: str,
    system: flags.System = None,
    filters: selecting.Filters = selecting.Filters(),
    yes: _Yes = False,
    common: flags.Common = flags.Common(),
) -> None:
    """Drop for good the buffered records that pass every filter. It asks first, with their count."""
    if all(value is None for value in vars(filters).values()):
        raise CommandError("Say what to discard, with --key, --state, --code or --field.")

    async with connected(common) as client:
        meant = await selecting.system_meant(client, system, entity)
        views = await selecting.entities_of(client, meant, entity)
        groups = await selecting.groups_of(client, meant, views, vars(filters))
        if not groups:
            raise CommandError("No buffered record passes those filters. `problems` lists the causes.")
        _confirm(f"Discard {_described(groups)} of {entity} in {meant}? They will never be delivered.", yes)
        shown = vars(filters) | {"up_to": str(max(group["up_to"] for group in groups))}
        done = await client.call("DELETE", f"{path_of(meant, entity)}/records", Discarded, shown)
    sent = f" {counted(done.in_flight, 'record')} had been sent already, and may still land." if done.in_flight else ""
    show_json(done) if common.as_json else say(f"Discarded {counted(done.discarded, 'record')}.{sent}")


async def reconcile(
    entities: Annotated[list[str] | None, Argument(help="Default: all.")] = None,
    system: flags.System = None,
    repair: Annotated[bool, Option("--repair", help="Also send again what differs. It asks first.")] = False,
    force: Annotated[bool, Option("--force", help="As for a run in the API.")] = False,
    allow_deletes: flags.AllowDeletes = False,
    dry_run: _DryRun = False,
    yes: _Yes = False,
    common: flags.Common = flags.Common(),
) -> None:
    """Compare Meadow with what was delivered. Exits with 1 if a difference remains."""
    options = {"repair": repair, "force": force, "allow_deletes": allow_deletes, "dry_run": dry_run}
    request = flags.run_request(kind="reconcile", entities=entities or None, **options)

    async with connected(common) as client:
        meant = await selecting.system_meant(client, system, entities[0] if entities else None)
        for name in entities or ():
            await selecting.entities_of(client, meant, name)
        await _confirm_after_dry_run(client, meant, request, f"Make Meadow agree with what {meant} delivered?", yes)
        await _run(client, meant, request, common.as_json)


async def revert(
    run: Annotated[str, Argument(help="Its ID, or the last eight characters of it.")],
    entities: Annotated[list[str] | None, Argument(help="Default: all.")] = None,
    system: Annotated[str | None, Option(help="Default: the run's. It is needed once the run has been pruned.")] = None,
    force: Annotated[bool, Option("--force", help="Also undo the rows that have changed since.")] = False,
    allow_deletes: flags.AllowDeletes = False,
    dry_run: _DryRun = False,
    yes: _Yes = False,
    common: flags.Common = flags.Common(),
) -> None:
    """Undo a run's writes. It shows a dry run, and asks. Exits with 1 unless all were undone."""
    async with connected(common) as client:
        response = await client.send("GET", run_path(run))
        found = None if system and response.status_code == 404 else read(response, RunView)
        run_id, owner = (found.id, system or found.system) if found else (run, str(system))
        for name in entities or ():
            await selecting.entities_of(client, owner, name)
        options = {"force": force, "allow_deletes": allow_deletes, "dry_run": dry_run}
        request = flags.run_request(kind="revert", run=run_id, entities=entities or None, **options)
        await _confirm_after_dry_run(client, owner, request, f"Revert the run {run_id}?", yes)
        await _run(client, owner, request, common.as_json)


def _consented_to(request: RunRequest, views: list[Record], groups: list[Record]) -> Iterator[str]:
    for view in views:
        if view["deletes"] and not request.allowed.isdisjoint(DELETE_DOUBTS - {Code.RENUMBERED}):
            yield f"Delete {view['deletes']:,} of {counted(view['mapped'], view['entity'] + ' row')} from Meadow"
    for group in groups:
        if group["code"] in request.allowed and (count := group["held"] - group["deletes"]) > 0:
            yield f"Write {counted(count, group['entity'] + ' record')} held for {group['code']}"


async def _run(client: Client, system: str, request: RunRequest, as_json: bool) -> None:
    run, groups = await client.run(system, request)
    show_run(run, groups, as_json=as_json)
    if run.state != "succeeded":
        raise typer.Exit(1)


async def _confirm_after_dry_run(client: Client, system: str, request: RunRequest, question: str, yes: bool) -> None:
    if request.writes and not yes:
        run, groups = await client.run(system, request.model_copy(update={"dry_run": True}))
        show_run(run, groups, console=errors)
        if run.state not in ("succeeded", "partial"):
            raise typer.Exit(1)
        _confirm(question, yes)


def _confirm(question: str, yes: bool) -> None:
    """The question goes to standard error, so that standard output holds only the result."""
    if not yes:
        say(f"{question} [y/N]", errors)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CommandError("Nothing was done. Answer y, or add --yes.")


def _described(groups: list[Record]) -> str:
    by_state = Counter[str]()
    for group in groups:
        by_state[group["state"]] += group["count"]
    return " and ".join(counted(count, f"{state} record") for state, count in by_state.items())
