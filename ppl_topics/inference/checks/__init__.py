"""Finding out what is wrong with a model or potential, and saying so in words."""
