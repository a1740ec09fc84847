"""Merging the frames in files, a folder or a clip into one picture."""

from psyco_numba.jobs.merging.files import MergeReport, merge_files

__all__ = ["MergeReport", "merge_files"]
