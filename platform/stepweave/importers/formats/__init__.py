"""A reader for each format, and the parsers that they share."""
