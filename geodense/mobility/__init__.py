"""Analysis of GPS tracks: speeds and visits."""
