"""Variational EM: rows whose prior has no joint mode with them are integrated out."""
