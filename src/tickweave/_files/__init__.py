"""Reads captures, recordings and vendors' files into batches of rows, and audits them."""
