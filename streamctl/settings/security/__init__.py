"""TLS and SASL: from Java's and librdkafka's settings to keys, logins and tokens."""
