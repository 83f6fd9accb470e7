"""The tables of Lovinger and Valova's "Infinite Lattice Learner", ours beside the paper's."""
