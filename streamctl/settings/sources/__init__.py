"""From a settings file of any form, Java's or a framework's, to Kafka's own names. Start at resolution.py."""
