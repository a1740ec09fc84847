"""Affine patch representation (Hsu and Lin) and its three methods. Points are as in `align`."""
