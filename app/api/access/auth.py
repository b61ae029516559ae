"""Dependencies that admit a caller."""

from typing import Annotated, BinaryIO

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.base import SecurityBase

from app.api.access.credentials import ROLES, Access, Caller, Role
from app.api.access.signatures import BadSignature, Message
from app.api.http.errors import ApiProblem
from app.api.state import bridge_of
from app.records.options import ENTITY_PATTERN
from app.records.problems import quoted
from app.systems import System

_bearer_of = HTTPBearer(auto_error=False, scheme_name="ApiKey")
SECURITY: list[dict[str, list[str]]] = [{_bearer_of.scheme_name: []}]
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


def require_system(caller: Caller, system: str) -> None:
    if not caller.may_see(system):
        raise ApiProblem(403, "forbidden", f"Your key is confined to the system {caller.system}.")


async def _caller(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer_of)]
) -> Caller:
    access = access_of(request)
    if not access.keys:
        return Caller("admin", None)
    caller = access.caller_with(bearer.credentials) if bearer else None
    if caller is None:
        raise _unauthorized("Send a valid API key as `Authorization: Bearer <key>`.")
    return caller


AnyCaller = Annotated[Caller, Depends(_caller)]


class Admission(SecurityBase):
    """A dependency that gives the path's system to a caller who has `role`.

    It is the security scheme itself, since FastAPI would examine a nested dependency anew for each request.
    """

    model, scheme_name = _bearer_of.model, _bearer_of.scheme_name

    def __init__(self, role: Role) -> None:
        self._role = role

    async def __call__(self, request: Request, system: SystemName) -> System:
        caller = request.state.caller = await _caller(request, await _bearer_of(request))
        require(caller, self._role)
        require_system(caller, system)
        systems = bridge_of(request).systems
        if system not in systems:
            detail = f"There is no system {quoted(system)}. Use one of {', '.join(systems)}, or add it to Systems."
            raise ApiProblem(404, "unknown_system", detail)
        return systems[system]


class PostAdmission(Admission):
    """A signed post is admitted without a key, and `verify_signature` has the last word once its body is read."""

    def __init__(self, *, any_scheme: bool = False) -> None:
        super().__init__("ingest")
        self._any_scheme = any_scheme

    async def __call__(self, request: Request, system: SystemName) -> System:
        access = access_of(request)
        if sender := access.senders.get(system):
            is_open = self._any_scheme or sender.scheme_name == "standard"
            if is_open and sender.has_signed(request.headers, request.query_params):
                request.state.sender = sender
                return bridge_of(request).systems[system]
            if not is_open and not (access.keys and await _bearer_of(request)):
                raise _unauthorized(
                    f"A {sender.scheme_name} signature opens only the system's /events. Use an API key."
                )
            if not access.keys:
                signer = "Standard Webhooks" if sender.scheme_name == "standard" else sender.scheme_name
                raise _unauthorized(f"Posts to this system must be signed by {signer}.")
        return await super().__call__(request, system)


class CheckAdmission(Admission):
    """Before they subscribe, senders check the address with a GET that has no API key. It gives None for those."""

    async def __call__(self, request: Request, system: SystemName) -> System | None:  # type: ignore[override]
        access = access_of(request)
        sender = access.senders.get(system) if access.keys else None
        if sender and (not await _bearer_of(request) or (sender.tokens and sender.has_signed(request.headers, {}))):
            return None
        return await super().__call__(request, system)


CheckedSystem = Annotated[System | None, Depends(CheckAdmission("read"))]
ReadableSystem = Annotated[System, Depends(Admission("read"))]
WritableSystem = Annotated[System, Depends(Admission("ingest"))]
PostableSystem = Annotated[System, Depends(PostAdmission())]
EventSystem = Annotated[System, Depends(PostAdmission(any_scheme=True))]
AdministeredSystem = Annotated[System, Depends(Admission("admin"))]


def is_signed(request: Request) -> bool:
    return "sender" in request.scope["state"]


def is_confined(request: Request) -> bool:
    """A signature speaks for one system only, as a confined key does."""
    return is_signed(request) or request.state.caller.system is not None


def verify_signature(request: Request, body: BinaryIO) -> None:
    """The ID of a verified message is left in `request.state.message_id`."""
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
