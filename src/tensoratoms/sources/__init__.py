"""Where samples come from, and the one gate through which they enter."""
