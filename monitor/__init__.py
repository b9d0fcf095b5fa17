"""tweetwatch: monitors X, stores every matching post and accounts for every credit."""
