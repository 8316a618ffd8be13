"""The one HTTP server of a process, and what its clients share."""
