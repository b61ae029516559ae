"""The released home of the clone's names, which now live in `app.clone`."""

from app.clone import run
from app.clone.config import CloneSettings
from app.clone.scans import Mode
from app.runs.recorder import RunRecorder
from app.systems import System

__all__ = ["CloneSettings", "Mode", "clone"]


async def clone(settings: CloneSettings, adapter_set: System, journal: RunRecorder) -> None:
    await run.clone(settings, adapter_set, journal)
