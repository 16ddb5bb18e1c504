"""Learners on a hypergraph of nearest neighbours. They share `core` and `solver`."""
