"""The forced-choice tilt task: running it on people or any other responder, and fitting the answers."""
