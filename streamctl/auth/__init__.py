"""TLS, key stores, JAAS, OAuth and MSK: what it takes to log in."""
