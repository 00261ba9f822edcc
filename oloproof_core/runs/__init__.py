"""Handles on a run: what the stages are given to work on."""
