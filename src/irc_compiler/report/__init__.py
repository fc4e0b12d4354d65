"""The page that `irc report` writes. `gather` finds the facts, and `page` draws them from those alone."""
