"""The team workspace: it receives runs, decides on them for itself, and runs managed jobs."""
