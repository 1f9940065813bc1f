"""The saved-file format."""
