"""A fit's posterior as draws, intervals and ArviZ objects."""
