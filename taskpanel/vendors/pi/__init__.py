"""The Pi coding agent, which keeps no plan."""
