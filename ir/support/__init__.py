"""What every part needs and that knows no IR: errors, files, limits, progress and plugins."""
