"""Video: Y4M, and containers through PyAV."""
