"""Readers of storm track formats."""
