"""One entity's way from the buffer to Meadow."""

from app.adapter.adapter_set import AdapterSet
from app.adapter.intake import IngestRefused
from app.adapter.integration import IntegrationAdapter
from app.records.options import AdapterOptions
from app.records.problems import BadRecord

__all__ = ["AdapterOptions", "AdapterSet", "BadRecord", "IngestRefused", "IntegrationAdapter"]
