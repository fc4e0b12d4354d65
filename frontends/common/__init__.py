"""What the frontends share. Nothing here knows a model format."""
