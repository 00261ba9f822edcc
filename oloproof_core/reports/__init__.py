"""A result in words. `view` decides what is said; the other modules only draw it."""
