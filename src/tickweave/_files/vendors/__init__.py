"""Reads vendors' CSV and DBN files of trades, and checks their values, marks, order and cuts."""
