"""Agents, and one provider for each tool whose files tell of them."""
