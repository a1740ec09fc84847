"""From a container's packets to progressive frames."""
