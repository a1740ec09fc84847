"""JPEG: grey, RGB and CMYK, at 8 and 12 bits."""
