"""Liveness and readiness. Neither depends on Meadow, since ingest works without it."""

from fastapi import APIRouter, Request

from app.api.services import services_of
from app.store import runs

router = APIRouter(tags=["Operations"])


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """503 while the database cannot be read."""
    await services_of(request).database.read(runs.open_systems)
    return {"status": "ready"}
