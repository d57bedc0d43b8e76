"""What failures cost in tokens, dollars and seconds."""
