"""SQL over stores. Workers decode the columns that a query needs into Parquet files, which DuckDB then queries."""
