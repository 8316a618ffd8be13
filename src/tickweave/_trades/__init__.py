"""Trades from WebSocket feeds: connections, regions, and the one stream that they make."""
