"""The library's face: adapters, which call the same ingest and delivery as the service."""

from app.adapter.adapter_set import AdapterSet
from app.adapter.integration import IntegrationAdapter
from app.ingest.batch import IngestRefused
from app.records.options import AdapterOptions
from app.records.problems import BadRecord

__all__ = ["AdapterOptions", "AdapterSet", "BadRecord", "IngestRefused", "IntegrationAdapter"]
