"""The posterior at the size of a real corpus, by underdamped Langevin dynamics."""
