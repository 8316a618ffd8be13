"""VWAP: the class, its results, and the command's work."""
