"""From a table's columns to the bins and features that lattices read."""
