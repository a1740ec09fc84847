"""Resampling, colour, the symmetry fold, overlap-add and metrics."""
