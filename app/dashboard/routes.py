"""Serves the page's files. They hold no data, so they need no key."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from app.dashboard.revalidation import unless_unchanged

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).with_name("static")
# Not the host's table of types: some call .js plain text, and browsers then refuse the modules.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser itself refuses to turn text into markup.
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await static_file(request, "index.html")


@router.api_route("/static/{name:path}", methods=["GET", "HEAD"])
async def static_file(request: Request, name: str) -> Response:
    if name not in _files():
        raise HTTPException(404)
    return unless_unchanged(request, _files()[name], _MEDIA_TYPES[Path(name).suffix], _HEADERS)


@cache
def _files() -> dict[str, bytes]:
    """A request picks from these names, and never reaches the file system."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}
