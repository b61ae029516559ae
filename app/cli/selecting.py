"""The flags that choose buffered records, and the groups that they choose."""

from typing import Annotated

from typer import Argument, Option

from app.cli.client import Client, Query, path_of
from app.cli.display import CommandError
from app.records.jsonio import Record
from app.store.tables import BufferState

AnyEntity = Annotated[str | None, Argument(help="Default: all.")]
State = Annotated[BufferState | None, Option(help="Only the records in this state.")]
Code = Annotated[str | None, Option(help="Only the records with this cause.")]
Field = Annotated[str | None, Option(help="Only the records whose cause is in this field. With --code, '' means none.")]
Keys = Annotated[list[str] | None, Option("--key", help="Only this key. Repeatable.")]


async def system_meant(client: Client, given: str | None, entity: str | None) -> str:
    """Without --system, the command means the only system that has records, of `entity` if that is given."""
    if given is not None:
        return given
    names = [view["system"] for view in await client.items("/v1/systems")]
    entities = {name: [view["entity"] for view in await entities_of(client, name, None)] for name in names}
    in_use = [name for name in names if entities[name]]
    meant = [name for name in in_use if entity in (None, *entities[name])] or in_use[:1] or names[:1]
    if len(meant) > 1:
        raise CommandError(f"Say which system is meant, with --system: {', '.join(meant)}.")
    return str(meant[0])


async def entities_of(client: Client, system: str, only: str | None) -> list[Record]:
    """A misspelt name is refused, since it would look like an entity with nothing wrong."""
    views = await client.items(f"{path_of(system)}/entities")
    chosen = [view for view in views if only in (None, view["entity"])]
    if only is not None and not chosen:
        known = ", ".join(view["entity"] for view in views) or "none"
        raise CommandError(f"The system {system} has no records of {only}. Its entities: {known}.")
    return chosen


async def groups_of(client: Client, system: str, views: list[Record], filters: Query) -> list[Record]:
    return [
        {"system": system, **group}
        for view in views
        for group in await client.items(f"{path_of(system, view['entity'])}/problem-groups", filters)
    ]
