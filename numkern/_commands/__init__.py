"""What ``python -m numkern`` does."""
