"""The things that can be evaluated."""
