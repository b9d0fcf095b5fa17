"""The query language: X's web search syntax, without time or id bounds."""
