"""Making many calls to something that is slow and sometimes down."""
