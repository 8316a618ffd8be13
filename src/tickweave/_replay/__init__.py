"""Reads files and stores as rows in the order of their feed, as a live handler gives them."""
