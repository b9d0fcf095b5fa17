"""Health rules, which detect operational problems from stored state alone."""
