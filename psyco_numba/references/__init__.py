"""Detail transfer from sharper photographs of the same scene."""
