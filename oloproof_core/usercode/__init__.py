"""Loading, versioning and calling the user's Python functions."""
