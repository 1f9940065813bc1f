"""The training set, and sampling, searching and multiplying rows of features."""
