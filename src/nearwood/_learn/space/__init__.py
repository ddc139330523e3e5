"""Learns maps from rows to a few coordinates, in which near rows have like labels.

Plain KNN treats every column as straight and equal. Here each feature is cut into ramps (`ramps`), and a
small network (`network`) turns those into coordinates. It is trained (`training`) so that a vote, weighted by
exp(-distance), predicts each row of a batch from the others (`soft_votes`). The ideas are neighbourhood
components analysis (Goldberger et al., 2004) and ModernNCA (arXiv 2407.03257).
"""
