"""Frequency responses of state-space models."""
