"""Planning the lattices of a model that forgets."""
