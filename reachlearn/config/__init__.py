"""YAML to typed objects, with errors that point at the line."""

from reachlearn.config.experiment import Config
from reachlearn.config.fields import Choice, Options

__all__ = ["Choice", "Config", "Options"]
