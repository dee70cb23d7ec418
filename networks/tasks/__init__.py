"""What networks learn. Each task brings its data, loss and score."""
