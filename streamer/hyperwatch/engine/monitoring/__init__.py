"""Judges machines: each has its own model, of named tags, within one budget of memory."""
