"""The state of the stages that consume matches: labels, alerts, summaries and digests."""
