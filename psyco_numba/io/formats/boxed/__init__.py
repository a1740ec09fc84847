"""The formats that are made of ISO boxes."""
