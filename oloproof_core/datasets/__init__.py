"""Files of cases and of recorded answers."""
