"""The one HTTP server of a process, and what sockets and clients of every kind share."""
