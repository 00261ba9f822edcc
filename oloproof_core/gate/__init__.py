"""The fourth stage: decide each rule, then the release."""
