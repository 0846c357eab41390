"""What faces the user at any layer: errors, checks on input, and how things are shown."""
