"""The `meadow-bridge` command."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli.commands import check, clone, mending, push, serve, suggest, transform, viewing
from app.cli.display import errors, say, show_rejections
from app.cli.typer_commands import for_typer
from app.errors import BadSetting, BridgeError
from app.ingest.refusals import IngestRefused

program = typer.Typer(
    help="Buffers records from upstream systems and delivers them to a Meadow REST API.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Pretty tracebacks show local variables, and so secrets.
)
_PANELS: dict[str, Sequence[Callable[..., object]]] = {
    "Serving": (serve.serve, serve.worker, serve.migrate, serve.demo),
    "Moving data": (suggest.suggest, push.push, transform.transform, clone.clone),
    "Looking": (check.check, viewing.status, viewing.runs, viewing.problems, viewing.history),
    "Mending": (mending.retry, mending.discard, mending.reconcile, mending.revert),
}
for panel, commands in _PANELS.items():
    for command in commands:
        program.command(rich_help_panel=panel)(for_typer(command))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"meadow-bridge {version('meadow-bridge')}")
        raise typer.Exit


@program.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Typer needs a callback to attach `--version` to."""


def main() -> None:
    gc.freeze()  # Otherwise each full collection would stop every request to walk the imported modules.
    gc.set_threshold(20_000)  # A page of records is gone before the collector looks at it.
    sys.setswitchinterval(0.0005)  # A thread that is marshaling can keep a request waiting for this long.
    try:
        program(prog_name="meadow-bridge")
    except BridgeError as error:
        if isinstance(error, IngestRefused):
            show_rejections(error.rejected)
        for line in f"Error: {error}".split("\n"):
            say(line, errors)
        sys.exit(2 if isinstance(error, BadSetting) else 1)
