"""Vector intrinsics, compiler flags, the kernel cache and the parallel driver."""
