"""Replies that a client which polls, or keeps a copy, need not receive twice."""

from collections.abc import Mapping

from fastapi import Request, Response

from app.records.jsonio import digest


def unless_unchanged(request: Request, body: bytes, media_type: str, headers: Mapping[str, str]) -> Response:
    tagged = {**headers, "ETag": f'"{digest(body)}"'}
    if tagged["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=tagged)
    return Response(body, 200, tagged, media_type)
