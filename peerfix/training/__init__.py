"""Makes the shipped and the per-site models. Only here is PyTorch imported."""
