"""The scan statistic of hot spots."""
