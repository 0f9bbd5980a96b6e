"""Predicting a response from a fit."""
