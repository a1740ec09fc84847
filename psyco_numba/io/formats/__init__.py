"""The image formats, one module each."""
