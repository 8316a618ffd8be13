"""The tables that every source is read into: their columns, and the rules for their rows."""
