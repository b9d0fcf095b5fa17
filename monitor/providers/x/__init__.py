"""The official X API: its adapter, query syntax and response format."""
