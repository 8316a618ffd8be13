"""The live handler: its settings, its threads, and what it gives."""
