"""The report's figures, each as wide as a paper's column unless it is a grid."""
