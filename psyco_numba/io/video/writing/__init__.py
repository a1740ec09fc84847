"""From frames to a container, with what their source carried."""
