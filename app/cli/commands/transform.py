"""`meadow-bridge transform`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli import display, flags
from app.cli.display import CommandError
from app.cli.inputs import compile_mappings, reading_with
from app.files.private import create_private
from app.files.reading import read_rows
from app.files.unpacking import without_gzip_extension
from app.ingest.refusals import Rejection
from app.mapping.original.comprehensions import write_comprehension
from app.mapping.transform import Transform
from app.records.options import DEFAULT_SYSTEM
from app.settings.loading import read_json_file


def transform(
    file: Annotated[Path, Argument(help="A table, or JSON or NDJSON rows.")],
    mapping: flags.MappingFiles = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: standard output.")] = None,
    incoming: Annotated[Path | None, Option("--incoming", "-i", help="A comprehension to add to.")] = None,
    entity: flags.Entity = None,
    overrides: flags.MappingFlags = flags.MappingFlags(),
    config: flags.Config = None,
    decimal_separator: flags.DecimalSeparator = None,
    file_flags: flags.FileFlags = flags.FileFlags(),
) -> None:
    """Write a file's rows as a comprehension. Exits with 1 if a row could not be used."""
    settings = flags.settings_with(config, DEFAULT_SYSTEM, {"DecimalSeparator": decimal_separator})
    mappings = compile_mappings(settings, mapping or [], entity, overrides)
    options_for = settings.system_options(DEFAULT_SYSTEM).for_entity
    mappings = mappings or [settings.compile_mapping({})]
    made = Transform(mappings, file_name=without_gzip_extension(file.name), entity=entity, options_for=options_for)
    start = read_json_file(incoming) if incoming else None
    with reading_with(settings, file_flags).file(file).opened() as source:
        text = write_comprehension(made.comprehension(read_rows(source, made.expected_columns), start)) + b"\n"
    try:
        if output:
            create_private(output)
            output.write_bytes(text)
        else:
            display.data_output()(text)
    except OSError as error:
        raise CommandError(f"{output or 'Standard output'}: {error.strerror}.") from None
    display.show_warnings(made.warnings)
    display.show_rejections([Rejection.of(row, row.problem) for row in made.bad_rows if row.problem])
    if made.bad_rows:
        raise typer.Exit(1)
