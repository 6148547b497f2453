"""Tables, JSON, CSV and progress bars. No other package prints."""
