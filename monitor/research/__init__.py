"""Tools on the stored data, served by `tweetwatch mcp` and used by `tweetwatch ask`."""
