"""Exports the zoo's networks. This package runs in the `exporters` environment, for zoo.fetch."""
