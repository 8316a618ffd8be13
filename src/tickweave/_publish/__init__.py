"""Conflated values, from a processor to its subscribers, by WebSocket and through NATS."""
