"""Sums over devices and worker processes."""
