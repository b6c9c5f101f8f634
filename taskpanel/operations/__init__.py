"""Every change that a user can ask for, with its guards, once."""
