"""Features, homographies, flow and warps.

Points are `(x, y)` with pixel centres on whole numbers. A homography acts on the column `(x, y, 1)`.
"""
