"""The vocabulary: sites, observations, fixes, messages, names and errors."""
