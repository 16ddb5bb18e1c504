"""The model of a machine: each tag's signals, their usual ranges, and excursions beyond them.

Start at `monitor.py`. Nothing here is random, and nothing depends on how rows are batched.
"""
