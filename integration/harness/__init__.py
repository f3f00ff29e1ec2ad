"""Installs and starts what the integration tests and the benchmark need."""
