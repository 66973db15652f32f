"""Benchmarks against peer libraries."""
