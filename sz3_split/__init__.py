"""MPI-parallel, error-bounded compression of scientific arrays too large for memory."""
