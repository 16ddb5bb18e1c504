"""Weighs each flow as part of a scan, a beacon, a flood and so on, in tables of a fixed size.

Start at `watch.py`. Nothing here is random, and times are seconds for which the feed was watched.
"""
