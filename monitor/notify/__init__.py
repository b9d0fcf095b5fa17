"""Formats, routes, queues and delivers notices."""
