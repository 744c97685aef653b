"""The scan over time, on each back end."""
