"""What a reader wants to know of a fit. It needs only the data and the two tables, not torch."""
