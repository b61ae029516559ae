"""`meadow-bridge push`."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli import display, flags, targets
from app.cli.display import CommandError
from app.cli.inputs import Given, Inputs, compile_mappings, reading_with, split_argument
from app.cli.local import Local
from app.cli.other_runs import OtherRuns
from app.cli.remote import Remote
from app.cli.snapshots import as_snapshot, with_whole_streams
from app.files.sources import Format, format_of
from app.ingest.submission import Submission
from app.ingest.warnings import combined
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.incoming import IncomingRecord
from app.records.jsonio import encode
from app.records.options import DEFAULT_SYSTEM, AdapterOptions, is_entity_name
from app.records.problems import HELD
from app.sources.containers import STANDARD_INPUT, Reading
from app.sources.databases import Database
from app.sources.singer import TapOutput, tap_output
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import RunRequest


def push(
    sources: Annotated[
        list[str],
        Argument(help="Files, folders, archives or database URLs. FILE=MAPPING names a mapping; - is standard input."),
    ],
    mapping: flags.MappingFiles = None,
    entity: flags.Entity = None,
    system: Annotated[str, Option(help="The system whose keys these are.")] = DEFAULT_SYSTEM,
    server: flags.Server = None,
    api_key: flags.ApiKey = None,
    config: flags.Config = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would happen, and change nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Send unchanged records too.")] = False,
    partial: Annotated[bool, Option("--partial", help="Push the good rows even if some cannot be read.")] = False,
    strict: Annotated[bool, Option("--strict", help="Refuse or fail a record for any warning.")] = False,
    allow: flags.Allow = None,
    allow_deletes: flags.AllowDeletes = False,
    original_guids: Annotated[
        bool, Option("--original-guids", help="Make GUIDs as meadow-integration's push does.")
    ] = False,
    allow_guid_truncation: Annotated[
        bool, Option("--allow-guid-truncation", "--allowguidtruncation", help="Adopt rows whose GUIDs it cut.")
    ] = False,
    prefix: Annotated[str | None, Option("--prefix", "-p", help="Sets AdapterSetGUIDMarshalPrefix.")] = None,
    entity_prefix: Annotated[
        str | None, Option("--entity-prefix", "--entityguidprefix", help="Sets EntityGUIDMarshalPrefix.")
    ] = None,
    date_format: Annotated[str | None, Option(help="Sets DateFormat, such as %d/%m/%Y.")] = None,
    decimal_separator: flags.DecimalSeparator = None,
    thousands_separator: Annotated[str | None, Option(help="Sets ThousandsSeparator.")] = None,
    currency: Annotated[str | None, Option(help="Sets Currency, such as £ or EUR.")] = None,
    time_zone: Annotated[str | None, Option(help="Sets TimeZone, such as Europe/Berlin.")] = None,
    on_blank: Annotated[str | None, Option(help="Sets OnBlank: clear or keep.")] = None,
    overrides: flags.MappingFlags = flags.MappingFlags(),
    file_flags: flags.FileFlags = flags.FileFlags(),
    file_format: Annotated[Format | None, Option("--format", help="Default: by the name; for -, ndjson.")] = None,
    snapshot: Annotated[
        bool, Option("--snapshot", help="The files are all that the source has. Delete its other keys.")
    ] = False,
    expect: Annotated[int | None, Option(min=0, help="How many rows the snapshot's files have together.")] = None,
    api_server: Annotated[str | None, flags.both_spellings("api_server", "-a", "Meadow's URL.")] = None,
    api_username: Annotated[str | None, flags.both_spellings("api_username", "-u", "For Meadow.")] = None,
    api_password: Annotated[str | None, flags.both_spellings("api_password", "-w", "For Meadow.")] = None,
) -> None:
    """Take files or a database to Meadow. Exits with 1 unless every record arrived."""
    given = {
        "OriginalGUIDs": original_guids or None,
        "AllowGUIDTruncation": allow_guid_truncation or None,
        "AdapterSetGUIDMarshalPrefix": prefix,
        "EntityGUIDMarshalPrefix": entity_prefix,
        "DateFormat": date_format,
        "DecimalSeparator": decimal_separator,
        "ThousandsSeparator": thousands_separator,
        "Currency": currency,
        "TimeZone": time_zone,
        "OnBlank": on_blank,
        "ServerURL": api_server,
    }
    meadow = {"ServerURL": api_server, "UserID": api_username, "Password": api_password}
    if server:
        targets.refuse_with_server(given | meadow)
    settings = flags.settings_with(config, system, given, meadow)
    if partial and snapshot:
        raise CommandError("A snapshot cannot be --partial, since the key of a bad row would be deleted.")
    if expect is not None and not snapshot:
        raise CommandError("--expect goes with --snapshot.")
    arguments = list(map(split_argument, sources))
    if [path for path, _ in arguments].count(STANDARD_INPUT) > 1:
        raise CommandError("Standard input can be read only once.")
    if mapping and all(own for _, own in arguments):
        raise CommandError("Every file has its own mapping, so --mapping would apply to none.")
    named = {
        paths: compile_mappings(settings, paths, entity, overrides)
        for paths in {tuple(own or mapping or ()) for _, own in arguments}
    }
    given_sources = [Given(location, named[tuple(own or mapping or ())]) for location, own in arguments]
    reading = reading_with(settings, file_flags, file_format)
    tap = _tap_output(given_sources, reading)
    display.output.stderr = tap is not None  # Whatever runs a tap takes standard output for its state.

    def submission_under(options_for: Callable[[str], AdapterOptions], known: Collection[str]) -> Submission:
        inputs = Inputs(settings, entity, options_for, reading, snapshot)
        # A transaction reads a table to its end or fails, so the last rows of a database are never cut off.
        is_whole = snapshot and all(isinstance(location, Database) for location, _ in arguments)
        submission = Submission(
            inputs.incoming(given_sources),
            partial,
            strict=strict,
            allowed=request.allowed | {Code.SNAPSHOT_CUT} if is_whole else request.allowed,
            file_warnings=lambda: inputs.warnings,
            ignored=lambda: inputs.ignored,
        )
        if snapshot:
            return as_snapshot(submission, inputs, known, expect)
        if tap and not partial:
            return with_whole_streams(submission, inputs, tap, given_sources[0].mappings)
        return submission

    request = flags.run_request(dry_run=dry_run, force=force, allow=allow or [], allow_deletes=allow_deletes)
    targets.note_target(server, config)
    target = targets.opened(settings, server, api_key, system)
    if not asyncio.run(_push(target, system, submission_under, request, tap, has_own_options=any(given.values()))):
        raise typer.Exit(1)


def _tap_output(given: Sequence[Given], reading: Reading) -> TapOutput | None:
    (location, mappings), *others = given
    if others or not mappings or not isinstance(location, Path):
        return None
    if location != STANDARD_INPUT and (reading.format or format_of(None, location.name)) != "ndjson":
        return None
    with reading.file(location).opened() as source:
        return tap_output(source)


async def _push(
    opening: AbstractAsyncContextManager[Local | Remote],
    system: str,
    submission_under: Callable[[Callable[[str], AdapterOptions], Collection[str]], Submission],
    request: RunRequest,
    tap: TapOutput | None,
    *,
    has_own_options: bool,
) -> bool:
    entities: set[str] = set()

    def noting_entities() -> Iterator[IncomingRecord]:
        for record in submission.incoming:
            entities.add(record.entity)
            if other_runs:
                other_runs.note(record)
            yield record

    async with opening as target:
        if isinstance(target, Local) and not has_own_options:
            await target.check_settings()
        options_for = await target.options()
        other_runs = OtherRuns(target.client, system, options_for) if target.client and not request.dry_run else None
        if other_runs:
            await other_runs.begin()
        submission = submission_under(options_for, await target.entities_with_keys())
        answer = await (
            target.preview(submission, request)
            if request.dry_run
            else target.post(replace(submission, incoming=noting_entities()))
        )
        if tap and tap.state is not None and not (request.dry_run or answer.rejected):
            display.data_output()(encode(tap.state) + b"\n")  # All is stored, so the tap may resume from this state.
        # The run shows the doubts that hold records, with their examples.
        warnings = [
            found for found in combined(submission.file_warnings(), answer.warnings or ()) if HELD not in found.detail
        ]
        display.show_warnings(warnings)
        display.show_rejections(answer.rejected)
        display.show_left_out(replace(answer, ignored=submission.ignored()))
        if answer.run:
            display.show_run(answer.run, _not_among(warnings, answer.problems or []))
            return answer.run.state == "succeeded" and not answer.rejected
        if not (answer.accepted or answer.removed or answer.stale or submission.snapshot):
            if not submission.ignored() or answer.rejected:
                raise CommandError("The files hold no records to push.")
            return True
        entities.update(submission.snapshot.entities or () if submission.snapshot else ())
        valid = sorted(filter(is_entity_name, entities))
        run, groups = await target.run(request.model_copy(update={"entities": valid}))
        if other_runs:
            run, groups = await other_runs.added_to(run, groups, removed_keys=bool(answer.removed))
        display.show_run(run, _not_among(warnings, groups))
        if left := await target.buffered(entities):
            but_held = (
                ", but held ones wait for consent or a sound file" if any(group.is_held for group in groups) else ""
            )
            display.say(f"{left:,} records are still buffered; the next run or push tries them again{but_held}.")
        return run.state == "succeeded" and not answer.rejected and not left


def _not_among(shown: Iterable[MappingWarning], groups: Iterable[ProblemGroup]) -> list[ProblemGroup]:
    """A run repeats the warnings that its records came with."""
    kinds = {(warning.entity, "warning", warning.code, warning.field) for warning in shown}
    return [
        group
        for group in groups
        if group.is_held or (group.entity, group.severity, group.code, group.field) not in kinds
    ]
