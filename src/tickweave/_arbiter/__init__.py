"""The Arbiter for ticks, with its alarms and its health."""
