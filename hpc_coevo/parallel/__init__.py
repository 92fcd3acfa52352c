"""Other processes: MPI ranks and local workers."""
