"""Estimators that learn from random walks on a graph."""
