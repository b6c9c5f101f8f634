"""Turns the events of a session into evidence of its work. Nothing here touches a file."""
