"""Affine patch representation (Hsu and Lin), its three methods, and detail transfer from references.

Points are `(x, y)` with pixel centres on whole numbers. A homography acts on the column `(x, y, 1)`.
"""
