"""Seeded trials that disturb the product, and hold it to what docs/faults.md promises.

`python -m tests.faults FIRST LAST` plays those seeds.
"""
