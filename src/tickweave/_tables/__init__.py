"""The tables that every source is read into: their columns, and their trade dates."""
