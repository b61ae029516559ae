"""The flags that choose buffered records, and the groups that they choose."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from app.cli.client import Client, Query, path_of
from app.cli.display import CommandError
from app.records.jsonio import Record
from app.store.tables import BufferState

AnyEntity = Annotated[str | None, Argument(help="Default: all.")]
Code = Annotated[str | None, Option(help="Only the records with this cause.")]
Field = Annotated[str | None, Option(help="Only the records whose cause is in this field. With --code, '' means none.")]


@dataclass(frozen=True)
class Filters:
    """Each has the name of the API's parameter that it sets."""

    state: Annotated[BufferState | None, Option(help="Only the records in this state.")] = None
    code: Code = None
    field: Field = None
    key: Annotated[list[str] | None, Option(help="Only this key. Repeatable.")] = None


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


async def entity_path(client: Client, system: str | None, entity: str | None) -> str:
    meant = await system_meant(client, system, entity)
    await entities_of(client, meant, entity)
    return path_of(meant, entity)


async def groups_of(client: Client, system: str, views: list[Record], filters: Query) -> list[Record]:
    return [
        {"system": system, **group}
        for view in views
        for group in await client.items(f"{path_of(system, view['entity'])}/problem-groups", filters)
    ]
