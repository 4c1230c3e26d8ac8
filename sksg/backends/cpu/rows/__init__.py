"""What all CPU kernels build on: one row of any matrix, its score and its loss; threads."""
