"""Bytes to rows: JSON, NDJSON, CSV, TSV and workbooks."""
