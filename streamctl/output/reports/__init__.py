"""Each command's result as a Report. The column names are the JSON fields, and so a contract."""
