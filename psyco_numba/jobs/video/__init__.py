"""Upscaling a video."""
