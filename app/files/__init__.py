"""Bytes to rows: JSON, NDJSON, CSV, TSV, fixed widths, XML and workbooks."""
