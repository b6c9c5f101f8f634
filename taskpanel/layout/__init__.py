"""Pure functions from a board and a size to lines of text."""
