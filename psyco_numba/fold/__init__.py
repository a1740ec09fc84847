"""The symmetry tests, windows, folding and overlap-add."""
