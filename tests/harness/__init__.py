"""Real Kafka for tests and scripts: its jars, a broker, and the sample Streams application."""
