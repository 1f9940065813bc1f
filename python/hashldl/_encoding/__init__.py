"""Turning raw tables and texts into numbers, in a way that is learned in `fit` and saved."""
