"""Many small fits at once, one in each vector lane."""
