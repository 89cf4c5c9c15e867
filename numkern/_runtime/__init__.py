"""What stands between a caller and a kernel: checks, errors, threads and the stack driver."""
