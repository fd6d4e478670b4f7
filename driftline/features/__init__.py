"""Features derived from a row's time and from the rows and labels before it."""
