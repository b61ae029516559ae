"""`meadow-bridge check`."""

import asyncio

import typer

from app.cli import flags
from app.cli.display import counted, say, show_json
from app.cli.inputs import compile_mappings
from app.settings import load_settings
from app.settings.checking import check_against_meadow
from app.telemetry.logs import configure_logging


def check(config: flags.Config = None, mapping: flags.MappingFiles = None, as_json: flags.Json = False) -> None:
    """Compare the configuration and its mappings with Meadow's schemas. It changes nothing, and opens no database."""
    settings = load_settings(config)
    settings.check_host()
    configure_logging("ERROR")
    given = {str(name): compile_mappings(settings, [name], None, flags.MappingFlags())[0] for name in mapping or ()}
    report = asyncio.run(check_against_meadow(settings, given))
    if as_json:
        show_json(report)
    else:
        for finding in report.findings:
            say(f"{finding.place}: {finding.detail}")
        checked = f"{counted(report.schemas, 'schema')} and {counted(report.mappings, 'mapping')}"
        say(f"Checked {checked}: {counted(len(report.findings), 'problem')}.")
        if not (report.schemas or report.findings):
            say("No entity is named under Entities or in a mapping, so nothing shows that the server is Meadow.")
    if report.findings:
        raise typer.Exit(1)
