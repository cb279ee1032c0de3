"""Cards, array libraries, and the way from storage to the card. The kernels are in the core."""
