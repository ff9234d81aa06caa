"""Benchmarks of rabbet against its peers. Run them with ./dev bench."""
