"""The scenarios that run on a fake clock, one file for each way of taking the product's output."""
