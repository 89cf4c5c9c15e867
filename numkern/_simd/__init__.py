"""What kernels are written in: lanes, views, the register tile and tracing."""
