"""The clone's configuration, under the keys of meadow-integration's `.meadow.config.json`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints
from sqlalchemy import URL

from app.clone.address import DestinationSettings, usable_url
from app.clone.scans import Mode
from app.clone.schema_file import read_schema_file
from app.errors import RunFailure
from app.records.options import Configuration, EntityName, FalseIsUnset


def _nearest_mode(mode: object) -> object:
    if mode == "ComparisonOnly":
        raise ValueError("use a dry run of TrueUp in place of ComparisonOnly")
    return "Ongoing" if mode == "OngoingEventualConsistency" else mode or None


_Size = Annotated[Annotated[int, Field(ge=1)] | None, FalseIsUnset]
_QueryString = Annotated[str, StringConstraints(pattern=r'^[!"$-~]*$')]


class TableOptions(Configuration):
    page_size: _Size = None
    """The rows in a request, by default 100."""
    true_up_page_size: _Size = None
    """The same for TrueUp."""
    sync_deleted_records: bool = False
    """Also copies rows that are soft-deleted when the clone first meets them."""
    sync_deleted_records_query_string: Annotated[_QueryString | None, FalseIsUnset] = None
    """Added to the requests for deleted rows, such as `includeDeleted=true`."""
    max_records_per_entity: int = Field(default=0, ge=0)
    """The most new rows of a table in one run. 0 means no limit."""
    overlap_seconds: int = Field(default=60, ge=60, le=366 * 24 * 60 * 60)
    """How far before the last run's start Ongoing begins."""

    # These tune meadow-integration's offset paging and bisection, which have no counterpart here.
    use_advanced_id_pagination: Any = Field(default=None, alias="UseAdvancedIDPagination")
    date_time_precision_ms: Any = Field(default=None, alias="DateTimePrecisionMS")
    bisect_min_range_size: Any = None
    back_sync_time_limit: Any = None
    delete_cursor_state_path: Any = None
    delete_resweep_interval_hours: Any = None


class SyncOptions(TableOptions):
    default_sync_mode: Annotated[Mode | None, BeforeValidator(_nearest_mode)] = None
    """By default Initial, and then Ongoing."""
    sync_entity_list: Annotated[list[EntityName] | None, FalseIsUnset] = None
    """The tables, in order. By default, those of `SchemaPath`, or all that were cloned, configured or delivered."""
    sync_entity_options: Annotated[dict[EntityName, TableOptions] | None, FalseIsUnset] = None
    """For one table, any of the keys above `DefaultSyncMode`."""


class CloneKeys(SyncOptions):
    """These keys stand at the top level of a configuration file."""

    destination: Annotated[DestinationSettings | None, FalseIsUnset] = None
    schema_path: Annotated[Path | None, FalseIsUnset] = None
    sync: Annotated[SyncOptions | None, FalseIsUnset] = None


class CloneSettings(CloneKeys):
    database_url: SecretStr  # This is the bridge's own database, which the destination must not be.

    def check_clone(self) -> None:
        """Refuse what can be seen to be wrong without a connection."""
        self.destination_url()
        if self.schema_path:
            read_schema_file(self.schema_path)

    def destination_url(self) -> URL:
        if self.destination is None:
            raise RunFailure(
                "No clone destination is configured. Set Destination.URL, BRIDGE_DESTINATION_URL or --destination."
            )
        return usable_url(self.destination, self.database_url.get_secret_value())

    def sync_options(self) -> SyncOptions:
        """A key at the top level wins over the same key in `Sync`, as in meadow-integration."""
        return SyncOptions(**_given(self.sync, SyncOptions) | _given(self, SyncOptions))

    def table_options(self, table: str) -> TableOptions:
        sync = self.sync_options()
        own = (sync.sync_entity_options or {}).get(table)
        return TableOptions(**_given(sync, TableOptions) | _given(own, TableOptions))


def _given(block: TableOptions | None, shape: type[TableOptions]) -> dict[str, Any]:
    names = block.model_fields_set & shape.model_fields.keys() if block else ()
    return {name: value for name in names if (value := getattr(block, name)) is not None}
