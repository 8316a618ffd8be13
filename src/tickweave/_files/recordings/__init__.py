"""Reads recordings of WebSocket frames, and the journals of arbiters."""
