"""What the routes work with."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from fastapi import Request

from app.api.credentials import Access
from app.api.errors import ApiProblem
from app.api.probe import Probe
from app.bridge import Bridge
from app.ingest.joint_posts import JointPosts
from app.mapping.cascade import Mapping
from app.records.problems import quoted


@dataclass
class ApiState:
    """What only the HTTP service needs, beside the bridge."""

    access: Access
    preview_turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Each preview copies the buffers.
    probe: Probe = field(default_factory=Probe)
    joint_posts: JointPosts = field(default_factory=JointPosts)


def bridge_of(request: Request) -> Bridge:
    bridge: Bridge = request.app.state.bridge
    return bridge


def state_of(request: Request) -> ApiState:
    state: ApiState = request.app.state.api
    return state


def mappings_named(bridge: Bridge, names: Iterable[str]) -> list[Mapping]:
    try:
        return [bridge.mappings[name] for name in names]
    except KeyError as unknown:
        detail = f"There is no mapping {quoted(unknown.args[0])}. Configured: {', '.join(bridge.mappings) or 'none'}."
        raise ApiProblem(422, "unknown_mapping", detail) from None
