"""Other libraries' functions, with their signatures, on flexnet's kernels."""
