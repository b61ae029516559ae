"""Routes that give an overview."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from app.api.access.auth import AnyCaller, ReadableSystem, access_of
from app.api.access.credentials import Role
from app.api.http.replies import Page, json_reply, pollable
from app.api.probe import MeadowStatus
from app.api.state import bridge_of, state_of
from app.api.views import moment
from app.jobs import schedule
from app.jobs.schedule import AutoRun
from app.records.fields import plain_name
from app.records.identity import guids
from app.records.options import AdapterOptions
from app.store import Connection, entities, events
from app.store.buffer import buffer, causes, holds
from app.store.entities import Entity
from app.systems import System

router = APIRouter(prefix="/v1", tags=["Systems"])


@dataclass(frozen=True)
class EntityView:
    """`deletes` of the buffered records are deletes, and the `held` ones need consent.

    `ancestors` are the system's entities that its records refer to, directly or through others.
    """

    entity: str
    pending: int
    waiting: int
    failed: int
    mapped: int
    oldest_pending_at: datetime | None
    oldest_buffered_at: datetime | None
    options: dict[str, Any]
    deletes: int
    held: int
    ancestors: Sequence[str]


@dataclass(frozen=True)
class SystemView:
    system: str
    pending: int
    waiting: int
    failed: int
    mapped: int
    oldest_pending_at: datetime | None
    auto_run: dict[str, Any] | None
    auto_run_paused: bool
    options: dict[str, Any]
    rejected_events: int
    has_events: bool


@dataclass(frozen=True)
class CallerView:
    role: Role
    system: str | None
    keys_required: bool


@router.get("/systems", response_model=Page[SystemView])
async def list_systems(request: Request, caller: AnyCaller) -> Response:
    bridge = bridge_of(request)

    def read(connection: Connection) -> list[SystemView]:
        visible = (system for system in bridge.systems.values() if caller.may_see(system.name))
        return [_system_view(connection, system, bridge.worker.auto_runs.get(system.name)) for system in visible]

    return pollable(request, Page(await bridge.database.read(read)))


@router.get("/systems/{system}/entities", response_model=Page[EntityView])
async def list_entities(request: Request, system: ReadableSystem) -> Response:
    """The entities that have been posted to or are configured, with the options in force."""
    return pollable(request, Page(await system.database.read(_entity_views, system)))


@router.get("/systems/{system}/meadow", response_model=MeadowStatus)
async def meadow_status(request: Request, system: ReadableSystem) -> Response:
    """Whether Meadow answered within the last few seconds."""
    return pollable(request, await state_of(request).probe.status(system))


@router.get("/meadow", response_model=dict[str, MeadowStatus])
async def meadow_statuses(request: Request, caller: AnyCaller) -> Response:
    """The same by system. All are asked at once."""
    visible = {name: system for name, system in bridge_of(request).systems.items() if caller.may_see(name)}
    statuses = await asyncio.gather(*map(state_of(request).probe.status, visible.values()))
    return pollable(request, dict(zip(visible, statuses, strict=True)))


@router.get("/caller", response_model=CallerView)
async def show_caller(request: Request, caller: AnyCaller) -> Response:
    """What the key that was sent may do."""
    return json_reply(CallerView(caller.role, caller.system, bool(access_of(request).keys)))


def _system_view(connection: Connection, system: System, auto_run: AutoRun | None) -> SystemView:
    views = _entity_views(connection, system)
    return SystemView(
        system.name,
        sum(view.pending for view in views),
        sum(view.waiting for view in views),
        sum(view.failed for view in views),
        sum(view.mapped for view in views),
        min((view.oldest_pending_at for view in views if view.oldest_pending_at), default=None),
        auto_run.model_dump(by_alias=True) if auto_run else None,
        auto_run is not None and schedule.is_paused(schedule.deliveries(connection, system.name)),
        _in_force(system, system.options),
        events.count(connection, system.name),
        events.last_id(connection, system.name) is not None,
    )


def _entity_views(connection: Connection, system: System) -> list[EntityView]:
    known = {entity.name: entity for entity in entities.of_system(connection, system.name)}
    views = []
    for name in sorted({*known, *system.options.entities}):
        options, entity = system.options_for(name), known.get(name)
        in_force = _in_force(system, options) | {"EntityGUIDMarshalPrefix": guids.entity_prefix(name, options)}
        counts = (entity.pending, entity.waiting, entity.failed, entity.mapped) if entity else (0, 0, 0, 0)
        oldest = buffer.oldest_by_state(connection, entity) if entity else {}
        ages = moment(oldest.get("pending")), moment(min(oldest.values(), default=None))
        deletes, held = (
            (causes.deletes(connection, entity), holds.counts(connection, entity).total()) if entity else (0, 0)
        )
        ancestors = _ancestors(entity, known.values()) if entity else []
        views.append(EntityView(name, *counts, *ages, in_force, deletes, held, ancestors))
    return views


def _ancestors(entity: Entity, known: Collection[Entity]) -> list[str]:
    found = [entity]
    for child in found:  # The list grows as it is walked.
        found += [other for other in known if plain_name(other.name) in child.parents and other not in found]
    return [other.name for other in found[1:]]


def _in_force(system: System, options: AdapterOptions) -> dict[str, Any]:
    shown = options.model_dump(mode="json", by_alias=True, include=set(AdapterOptions.model_fields) - {"marshal_hook"})
    return shown | {
        "AdapterSetGUIDMarshalPrefix": guids.set_prefix(options),
        "ServerURL": system.servers.url(options),
        "MarshalHook": getattr(options.marshal_hook, "__name__", None),
    }
