"""The Parquet store: loading it, reading it back and checking it."""
