"""The Textual app. It touches no files: it paints what the store gives it."""
