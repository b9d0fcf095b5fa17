"""`tweetwatch web`: read-only pages, API and feed over the stored data."""
