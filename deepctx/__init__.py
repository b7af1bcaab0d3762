"""A terminal coding agent for long sessions."""

__version__ = "0.2.0"
