"""Interval methods. Pure: no I/O, no clock and no randomness."""
