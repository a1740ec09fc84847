"""Compiling."""
def warm(models=(), *, threads=None, progress=None):
    pass
