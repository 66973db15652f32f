"""Clustering methods and their result."""
