"""True detail from several frames of one scene. docs/merge.md describes the method.

Points, homographies and flow follow the conventions of `align`.
"""
