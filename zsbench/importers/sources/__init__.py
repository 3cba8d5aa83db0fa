"""Where features come from: a matrix, a table, or an entry or a file for each instance."""
