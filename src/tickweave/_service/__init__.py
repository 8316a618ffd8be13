"""The roles of `tickweave run`."""
