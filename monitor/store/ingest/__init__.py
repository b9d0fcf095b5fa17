"""The state of collection: sources, gaps, the polling plan and audit results."""
