"""One job each. They print nothing; those that change something come as a plan and an apply."""
