"""What the ops share: argument checks, registration with torch, and the compiled kernels."""
