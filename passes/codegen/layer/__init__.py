"""What a linear layer's constants say, and how its weights are stored."""
