"""The daemon: job scheduling, signals, config reloads, and the metrics and health endpoints."""
