"""Self-contained HTML pages about a model."""
