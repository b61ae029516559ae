"""What the routes work with."""

import asyncio
from dataclasses import dataclass, field

from fastapi import Request

from app.api.probe import Probe
from app.bridge import Bridge
from app.ingest.joint_posts import JointPosts


@dataclass
class ApiState:
    """Only the HTTP service needs these, so the bridge does not hold them."""

    preview_turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Each preview copies the buffers.
    probe: Probe = field(default_factory=Probe)
    joint_posts: JointPosts = field(default_factory=JointPosts)


def bridge_of(request: Request) -> Bridge:
    bridge: Bridge = request.app.state.bridge
    return bridge


def state_of(request: Request) -> ApiState:
    state: ApiState = request.app.state.api
    return state
