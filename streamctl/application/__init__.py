"""What is known of an application: its stores, its topics, and the condition of its local state."""
