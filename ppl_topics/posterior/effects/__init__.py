"""How topics vary with what is known about the documents."""
