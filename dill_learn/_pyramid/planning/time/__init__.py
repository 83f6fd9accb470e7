"""Planning for rows in time order: the recent lattices, and the forecast that reads them."""
