"""Each kind of condition has one class, which says how it is encoded, drawn, measured and pictured."""
