"""The Infinite Lattice Learner."""
