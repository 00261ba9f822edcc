"""Reading and checking what users write in YAML."""
