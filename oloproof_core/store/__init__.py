"""Where runs and their evidence are kept. Each module holds the statements for one table."""
