"""A run of kind `clone`: chooses the tables, plans them all, then copies one at a time."""

import asyncio
from collections import Counter
from contextlib import aclosing

from app.adapter.adapter_set import AdapterSet
from app.adapter.journal import Journal
from app.adapter.planning import earlier_steps
from app.meadow.schemas import fetch_schema
from app.records.problems import BadRecord, Problem, warning
from app.runs.clone import ledger
from app.runs.clone.config import CloneSettings
from app.runs.clone.destination import Destination
from app.runs.clone.layout import Layout, served_layout
from app.runs.clone.schema_file import read_schema_file
from app.runs.clone.source import NotServed
from app.runs.clone.table_copy import DONE, TableCopy
from app.runs.conductor import RunFailure
from app.store import Connection, entities, progress
from app.store.progress import Counts, EntityProgress


async def clone(settings: CloneSettings, adapter_set: AdapterSet, journal: Journal) -> None:
    request = journal.claim.request
    url = await asyncio.to_thread(settings.destination_url)
    described = await asyncio.to_thread(read_schema_file, settings.schema_path) if settings.schema_path else None
    mode = "TrueUp" if request.force else settings.sync_options().default_sync_mode
    async with aclosing(Destination(url, read_only=request.dry_run)) as destination:
        cloned = await destination.transact(ledger.open_ledger, create=not request.dry_run)
        steps = await journal.write(earlier_steps, journal.claim)
        if steps:
            names = [step.entity for step in steps if step.cursor != DONE]
        else:
            listed = settings.sync_options().sync_entity_list or list(described or ())
            names = await _chosen(listed, cloned, adapter_set, request.entities)
        copies, totals, absent = {}, {}, {}
        for name in names:
            line = adapter_set.line(name, journal.lifeline)
            try:
                layout = await _layout(name, described, adapter_set, journal)
                copy = TableCopy(journal, destination, line, layout, settings.table_options(name), mode)
                totals[name], copies[name] = await copy.survey(cloned_before=name in cloned), copy
            except (BadRecord, NotServed) as error:
                if steps:
                    raise RunFailure(str(error)) from None
                # A stray name in a list is a warning, as in the original. A table that should be there is an error.
                expected = isinstance(error, NotServed) or name in cloned or request.entities is not None
                absent[name] = (Problem if expected else warning)("unknown_entity", str(error))
        if absent and not copies:
            raise RunFailure(next(iter(absent.values())).detail)
        for step in steps or await journal.write(_plan, journal, totals, absent):
            if step.entity in copies:
                await copies[step.entity].copy(step)
    await journal.write(progress.complete, journal.claim.run_id)


async def _chosen(listed: list[str], cloned: list[str], adapter_set: AdapterSet, asked: list[str] | None) -> list[str]:
    if asked is not None:
        if listed and (outside := [name for name in asked if name not in listed]):
            raise RunFailure(f"{outside[0]} is not among the tables of SyncEntityList or SchemaPath.")
        names = [name for name in listed or asked if name in asked]
    else:
        names = listed or await _known(cloned, adapter_set)
    taken = {name.lower(): name for name in reversed(names)} | dict.fromkeys(ledger.RESERVED_NAMES, "")
    if clashing := [name for name in names if taken[name.lower()] != name]:
        raise RunFailure(f"The table {clashing[0]} cannot be cloned: another has that name, apart from case.")
    return list(dict.fromkeys(names))


async def _known(cloned: list[str], adapter_set: AdapterSet) -> list[str]:
    """Meadow cannot list its entities, so these are all that we have heard of."""
    received = await adapter_set.database.read(entities.of_system, adapter_set.name)
    delivered = [entity.name for entity in received if entity.mapped]
    if names := sorted({*cloned, *adapter_set.options.entities, *delivered}):
        return names
    raise RunFailure(
        "There are no tables to clone, and Meadow cannot list them. Set Sync.SyncEntityList or SchemaPath."
    )


async def _layout(name: str, described: dict[str, Layout] | None, adapter_set: AdapterSet, journal: Journal) -> Layout:
    if described is None:
        line = adapter_set.line(name, journal.lifeline)
        return served_layout(await fetch_schema(line, name, adapter_set.options_for(name).date_fields))
    if name not in described:
        raise BadRecord("unknown_entity", f"SchemaPath has no table {name}. Check the name, whose case matters.")
    return described[name]


def _plan(
    connection: Connection, journal: Journal, totals: dict[str, int], absent: dict[str, Problem]
) -> list[EntityProgress]:
    failed = {name: 1 for name, problem in absent.items() if problem.severity == "error"}
    steps = [EntityProgress(name, Counts(total=total)) for name, total in (totals | failed).items()]
    progress.plan(connection, journal.claim.run_id, steps)
    for name, problem in absent.items():
        journal.tally(connection, name, Counter(failed=failed.get(name, 0)), [(None, problem)], DONE)
    return steps
