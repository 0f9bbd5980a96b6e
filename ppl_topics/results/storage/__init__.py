"""Saved fits, network folders and checkpoints: plain arrays and JSON, and never code."""
