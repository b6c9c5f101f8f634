"""A ledger, served to any agent over the Model Context Protocol."""
