"""Models, the tasks they learn, and their checkpoints."""
