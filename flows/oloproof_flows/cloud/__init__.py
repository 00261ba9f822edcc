"""Managed jobs, as both the command and the workspace know them."""
