"""Agents that work outside their workspace."""
