"""Implements each change that a user can ask for, once for the panel, the CLI, the API and MCP."""
