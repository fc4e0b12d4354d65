"""What `irc report` tells. `gather` fills in the `facts`, and `drawing` makes a page from those alone."""
