"""Which stored runs may be compared, the significance tests, and the choice of winners. It needs no torch."""
