"""Cell equations, and the tracing that turns one into a step program."""
