"""Meadow Bridge as a library. The manual's page "Command line and Python" has an example."""

from app.adapter.integration import IntegrationAdapter
from app.errors import BadSetting, BridgeError
from app.ingest.refusals import IngestRefused
from app.main import create_app, open_bridge
from app.records.problems import BadRecord
from app.settings import Settings
from app.store import StoreUnavailable
from app.store.runs.problems import RunProblem
from app.store.runs.progress import Counts
from app.store.runs.runs import Run

__all__ = [
    "BadRecord",
    "BadSetting",
    "BridgeError",
    "Counts",
    "IngestRefused",
    "IntegrationAdapter",
    "Run",
    "RunProblem",
    "Settings",
    "StoreUnavailable",
    "create_app",
    "open_bridge",
]
