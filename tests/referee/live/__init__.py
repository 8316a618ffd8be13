"""The half of the referee that uses real processes, sockets and time."""
