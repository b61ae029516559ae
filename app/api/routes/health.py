"""Liveness and readiness. Neither depends on Meadow, since ingest works without it."""

from fastapi import APIRouter, Request

from app.api.http.errors import ApiProblem
from app.api.state import bridge_of
from app.store.runs import runs

router = APIRouter(tags=["Operations"])


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """503 while the database cannot be read, or this process has a worker that cannot start."""
    await bridge_of(request).database.read(runs.open_systems)
    if not await bridge_of(request).worker.readiness.is_ready():
        raise ApiProblem(503, "worker_unavailable", "This process's worker cannot take runs. The log has the cause.")
    return {"status": "ready"}
