"""The Textual app. It paints what the store gives it, and leaves writing to `operations`."""
