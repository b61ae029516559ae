"""Fetching a schema, and telling an entity that Meadow lacks from a gateway that answers 404 to everything."""

from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import quote

from app.meadow.errors import MeadowFailure, TryAgain
from app.meadow.session import MeadowSession
from app.meadow.transport.replies import Reply
from app.records.codes import Code
from app.records.problems import BadRecord
from app.records.schema import Schema, read_schema

# It returns the entities that we have heard of on this server, each with whether it is known to have existed there.
KnownEntities = Callable[[], Awaitable[Mapping[str, bool]]]

_OTHERS_ASKED = 3


async def fetch_schema(
    session: MeadowSession, entity: str, date_fields: tuple[str, ...] = (), known: KnownEntities | None = None
) -> Schema:
    url = session.url

    async def attempt() -> Reply:
        reply = await _ask(session, entity)
        if reply.status != 404 or known is None or not any((existed := await known()).values()):
            return reply
        for other in sorted(existed.keys() - {entity}, key=lambda name: (not existed[name], name))[:_OTHERS_ASKED]:
            if (await _ask(session, other)).ok:
                return await _ask(session, entity)  # The gateway may have recovered just now.
        raise TryAgain(f"Meadow at {url} answers 404, also for what it has served before. Check its URL and gateway.")

    reply = await session.with_retries(attempt)
    if reply.status == 404:
        remedy = "Check the name, whose case matters, and the server URL, which normally ends in /1.0/."
        raise BadRecord(Code.UNKNOWN_ENTITY, f"Meadow at {url} has no entity {entity}. {remedy}")
    if not isinstance(reply.body, dict) or not isinstance(reply.body.get("properties"), dict):
        raise MeadowFailure(f"{url}{entity}/Schema is not a schema. Check that this is Meadow's URL.")
    return read_schema(entity, reply.body, date_fields)


async def _ask(session: MeadowSession, entity: str) -> Reply:
    return await session.read_once(f"{quote(entity, safe='')}/Schema")
