"""Copies Meadow's tables into a SQL database."""

from app.adapter.adapter_set import AdapterSet
from app.adapter.journal import Journal
from app.records.options import Configuration
from app.runs.conductor import RunFailure


class CloneSettings(Configuration):
    def check_clone(self) -> None:
        raise RunFailure("No clone destination is configured.")


async def clone(settings: CloneSettings, adapter_set: AdapterSet, journal: Journal) -> None:
    settings.check_clone()
