"""The plain state of a fit, and what follows from it directly."""
