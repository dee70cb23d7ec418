"""Finding synapses in electron microscopy."""
