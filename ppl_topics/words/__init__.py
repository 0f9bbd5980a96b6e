"""The steps from a text to its words, which `Tokeniser` puts together."""
