"""What corrects the readings before a method sees them."""
