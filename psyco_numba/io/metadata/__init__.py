"""What files say about their pictures."""
