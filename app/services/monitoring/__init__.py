"""What becomes of a model once it answers: what it is sent, what it says, and whether it is right."""
