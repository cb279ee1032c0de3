"""The C++ and HIP sources of the core, and in `binding` the Python that calls it."""
