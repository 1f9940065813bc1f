"""Rows of features, whether dense, sparse or in parts on a cluster."""
