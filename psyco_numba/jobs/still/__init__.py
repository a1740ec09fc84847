"""Upscaling an image file."""
