"""What the training rows looked like, and how far later rows are from that."""
