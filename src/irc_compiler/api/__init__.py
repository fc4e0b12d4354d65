"""What `import irc_compiler` offers."""
