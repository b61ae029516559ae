"""A write does what its parameters say, or nothing. One that it would ignore might have been `dry_run` or a filter."""

from collections import Counter
from typing import Any

from fastapi import Request

from app.api.http.bodies import received
from app.api.http.errors import invalid_request
from app.records.problems import quoted

TAKES_ANY_PARAMETER = "x-takes-any-parameter"  # Senders add parameters of their own to the address of a webhook.

_LONGEST_BODY = 100_000


async def refuse_ignored(request: Request) -> None:
    """Every route depends on this. It goes by the OpenAPI document, so a new route needs to do nothing."""
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
    if request.method == "DELETE" and has_body:
        async with received(request, _LONGEST_BODY) as body:
            body.refuse_content("A DELETE takes no body. Put its filters in the query.")
    if not request.scope["query_string"]:
        return
    operation = request.app.openapi()["paths"][request.scope["route"].path][request.method.lower()]
    known = {entry["name"]: entry["schema"] for entry in operation.get("parameters", ()) if entry["in"] == "query"}
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            if operation.get(TAKES_ANY_PARAMETER) and name != "dry_run":
                continue
            taken = ", ".join(known) or "none"
            raise invalid_request(f"Nothing was done. There is no parameter {quoted(name)}. This route takes {taken}.")
        if count > 1 and not _may_repeat(known[name]):
            raise invalid_request(
                f"Nothing was done. The parameter {name} is given {count} times, and takes one value."
            )


def _may_repeat(schema: dict[str, Any]) -> bool:
    return any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema]))
