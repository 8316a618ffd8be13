"""The checklist before a day counts as loaded."""
