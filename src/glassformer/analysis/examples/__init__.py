"""Worked examples: a model small enough to follow by hand, written down as a TOML file."""

from glassformer.analysis.examples.example import Example
from glassformer.analysis.examples.loading import load_example
from glassformer.analysis.examples.recording import record_example

__all__ = ["Example", "load_example", "record_example"]
