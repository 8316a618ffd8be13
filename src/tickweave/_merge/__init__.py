"""Merges regions' copies of trades into one stream for each symbol. It opens no socket."""
