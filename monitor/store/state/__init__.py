"""The state of the daemon: stored values, failures, problems, providers and the ledger."""
