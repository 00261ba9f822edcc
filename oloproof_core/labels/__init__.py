"""People's labels: drawing a blind sample, taking the labels in, and validating an evaluator."""
