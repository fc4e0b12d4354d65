"""The `irc` and `irc-opt` commands."""
