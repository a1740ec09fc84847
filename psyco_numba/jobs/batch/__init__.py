"""Many files, on this machine or a cluster."""
