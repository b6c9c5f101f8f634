"""Serves a ledger to any agent over the Model Context Protocol."""
