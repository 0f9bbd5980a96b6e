"""A fit, and everything that is worked out from it."""
