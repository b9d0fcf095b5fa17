"""Connections, transactions, migrations and the daemon lease."""
