"""Upscaling files: one, a batch, a streamed TIFF, a video, or a batch on a cluster."""

from psyco_numba.jobs.batch.running import upscale_files
from psyco_numba.jobs.files import upscale_file
from psyco_numba.jobs.records import Report

__all__ = ["Report", "upscale_file", "upscale_files"]
