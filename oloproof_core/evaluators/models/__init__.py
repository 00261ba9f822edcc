"""Evaluators that ask a model. Each must be validated against labels before it can gate."""
