"""Classifiers for a class that is rare."""
