"""Where a fit starts, and the link weights that a model leaves unset."""
