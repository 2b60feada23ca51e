"""What each command found, and its JSON."""
