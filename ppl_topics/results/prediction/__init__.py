"""Links from words, and words from links, for any fitted topics."""
