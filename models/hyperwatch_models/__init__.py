"""Arrays in, arrays out: the streaming model."""
