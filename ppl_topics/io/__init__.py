"""Reading files and tables into a `DocumentNetwork`, and writing files safely."""
