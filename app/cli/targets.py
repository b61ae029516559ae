"""Where a command's work happens."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, nullcontext

from app.cli.connecting import client_of
from app.cli.display import CommandError
from app.cli.local import Local
from app.cli.remote import Remote
from app.main import open_bridge
from app.settings import Settings
from app.telemetry.logs import configure_logging


def refuse_with_server(settings_by_flag: Mapping[str, object]) -> None:
    if names := [name for name, value in settings_by_flag.items() if value is not None]:
        listed = ", ".join(names)
        raise CommandError(f"With --server, {listed} must be set in that server's configuration, not by a flag.")


@asynccontextmanager
async def opened(
    settings: Settings, server: str | None, api_key: str | None, system: str
) -> AsyncIterator[Local | Remote]:
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "ERROR")
    if server:
        async with aclosing(Remote(server, api_key, system)) as remote:
            yield remote
    else:
        async with (
            open_bridge(settings) as bridge,
            client_of(bridge, settings) if bridge.database.is_shared else nullcontext() as client,
        ):
            yield Local(bridge, system, client)
