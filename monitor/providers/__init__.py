"""Search providers. No other package knows their endpoints, fields, operators or prices."""
