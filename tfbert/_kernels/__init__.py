"""tfbert's own CPU kernels: their source in `native/`, and the ways to call them."""
