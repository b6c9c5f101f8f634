"""Pictures of the real app, and the code that takes them."""
