"""Arbitrates files, and reports on them."""
