"""The ledger, budgets and throttling."""
