"""The steps of a reconstruction, from settings to result."""
