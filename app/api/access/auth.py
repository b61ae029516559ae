"""Dependencies that admit a caller."""

from collections.abc import Awaitable, Callable
from typing import Annotated, BinaryIO

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.api.access.credentials import ROLES, Access, Caller, Role
from app.api.access.signatures import BadSignature, Message
from app.api.http.errors import ApiProblem
from app.api.state import bridge_of
from app.records.options import ENTITY_PATTERN
from app.records.problems import quoted
from app.systems import System

bearer_of = HTTPBearer(auto_error=False, scheme_name="ApiKey")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(bearer_of)]
SystemName = Annotated[str, Path(examples=["default"])]
EntityName = Annotated[str, Path(pattern=ENTITY_PATTERN, examples=["Customer"])]


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


def require(caller: Caller, role: Role, *, unconfined: bool = False) -> None:
    if ROLES.index(caller.role) < ROLES.index(role):
        raise ApiProblem(403, "forbidden", f"This needs a key with the role {role}, and yours has {caller.role}.")
    if unconfined and caller.system:
        raise ApiProblem(403, "forbidden", "This covers all systems, so it needs a key that is not confined to one.")


async def _caller(request: Request, bearer: Bearer) -> Caller:
    access = access_of(request)
    if not access.keys:
        return Caller("admin", None)
    caller = access.caller_with(bearer.credentials) if bearer else None
    if caller is None:
        raise _unauthorized("Send a valid API key as `Authorization: Bearer <key>`.")
    return caller


AnyCaller = Annotated[Caller, Depends(_caller)]


def _system(request: Request, name: str, caller: Caller) -> System:
    systems = bridge_of(request).systems
    if not caller.may_see(name):
        raise ApiProblem(403, "forbidden", f"Your key is confined to the system {caller.system}.")
    if name not in systems:
        detail = f"There is no system {quoted(name)}. Use one of {', '.join(systems)}, or add it to Systems."
        raise ApiProblem(404, "unknown_system", detail)
    return systems[name]


def _system_for(role: Role) -> Callable[..., Awaitable[System]]:
    async def dependency(request: Request, system: SystemName, bearer: Bearer) -> System:
        caller = await _caller(request, bearer)
        require(caller, role)
        request.state.caller = caller
        return _system(request, system, caller)

    return dependency


_writable = _system_for("ingest")


def _postable(*, any_scheme: bool) -> Callable[..., Awaitable[System]]:
    """A signed post is admitted here, and `verify_signature` has the last word once its body is read."""

    async def dependency(request: Request, system: SystemName, bearer: Bearer) -> System:
        access = access_of(request)
        if sender := access.senders.get(system):
            is_open = any_scheme or sender.scheme_name == "standard"
            if is_open and sender.has_signed(request.headers):
                request.state.sender = sender
                return bridge_of(request).systems[system]
            if not is_open and not (access.keys and bearer):
                raise _unauthorized(
                    f"A {sender.scheme_name} signature opens only the system's /events. Use an API key."
                )
            if not access.keys:
                signer = "Standard Webhooks" if sender.scheme_name == "standard" else sender.scheme_name
                raise _unauthorized(f"Posts to this system must be signed by {signer}.")
        return await _writable(request, system, bearer)

    return dependency


postable_system = _postable(any_scheme=False)

ReadableSystem = Annotated[System, Depends(_system_for("read"))]
WritableSystem = Annotated[System, Depends(_writable)]
PostableSystem = Annotated[System, Depends(postable_system)]
EventSystem = Annotated[System, Depends(_postable(any_scheme=True))]
AdministeredSystem = Annotated[System, Depends(_system_for("admin"))]


def is_signed(request: Request) -> bool:
    """Whether a post was admitted for its signature."""
    return hasattr(request.state, "sender")


def is_confined(request: Request) -> bool:
    """Whether the sender of a post that was admitted speaks for that one system only."""
    return is_signed(request) or request.state.caller.system is not None


def verify_signature(request: Request, body: BinaryIO) -> None:
    """It leaves the message's ID in `request.state.message_id`."""
    sender, query = request.state.sender, request.scope["query_string"].decode("latin-1")
    path = request.scope["raw_path"].decode("latin-1").partition("?")[0].removeprefix(request.scope["root_path"])
    url = (sender.public_url or str(request.base_url)).rstrip("/") + path + (query and f"?{query}")
    body.seek(0)
    try:
        request.state.message_id = sender.verified_id(Message(request.method, url, request.headers, body.read()))
    except BadSignature as refusal:
        raise _unauthorized(f"The webhook signature was refused. {refusal}.") from None


def _unauthorized(detail: str) -> ApiProblem:
    return ApiProblem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
