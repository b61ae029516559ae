"""Meadow Bridge as a library. The manual's page "Command line and Python" has an example."""

from app.adapter import AdapterOptions, AdapterSet, BadRecord, IngestRefused, IntegrationAdapter
from app.bridge import Bridge
from app.errors import BadSetting, BridgeError
from app.main import create_app, open_bridge
from app.settings import Settings, load_settings
from app.store import StoreUnavailable
from app.store.problems import RunProblem
from app.store.progress import Counts
from app.store.runs import Run

__all__ = [
    "AdapterOptions",
    "AdapterSet",
    "BadRecord",
    "BadSetting",
    "Bridge",
    "BridgeError",
    "Counts",
    "IngestRefused",
    "IntegrationAdapter",
    "Run",
    "RunProblem",
    "Settings",
    "StoreUnavailable",
    "create_app",
    "load_settings",
    "open_bridge",
]
