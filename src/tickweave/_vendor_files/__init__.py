"""What stands between a vendor's CSV or DBN file and the store: checks, marks, order and cuts."""
