"""Reads captures, recordings and vendor files into batches of rows."""
