"""The sections that every model's page has."""
