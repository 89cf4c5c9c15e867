"""Eigenvectors by inverse iteration."""
