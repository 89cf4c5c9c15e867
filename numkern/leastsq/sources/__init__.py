"""Inputs that can be read again, as passes over their rows."""
