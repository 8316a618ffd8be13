"""The pictures: the report of an arbitration, and the live page of a role."""
