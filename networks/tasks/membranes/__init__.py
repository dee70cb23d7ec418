"""Finding cell membranes in electron microscopy."""
