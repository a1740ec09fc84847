"""The files beside a map that say where it lies."""
