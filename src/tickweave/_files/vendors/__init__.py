"""Reads vendors' CSV and DBN files, and checks their values, marks, order and cuts."""
