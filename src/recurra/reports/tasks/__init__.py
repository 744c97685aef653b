"""Each task's own part of its page: a function `view(model, given) -> View` in the module of its name."""
