"""The method contract, tiles, the canvas and its steps."""
