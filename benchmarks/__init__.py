"""Measurements of cost, alerts, prompts and speed. `make bench` runs them."""
