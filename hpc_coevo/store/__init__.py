"""What is kept in an output folder, and how it gets there whole."""
