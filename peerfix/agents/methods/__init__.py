"""Ways from a tick's evidence to an estimate."""
