"""Live WebSocket sources: connections, ingest nodes, and what they archive."""
