"""The kinds of lattice. Each holds only sums in its cells."""
