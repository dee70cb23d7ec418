"""What `predict` writes for photos, and for volumes."""
