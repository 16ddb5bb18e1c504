"""Plays recorded events through the pipeline, and measures them against labels or incidents."""
