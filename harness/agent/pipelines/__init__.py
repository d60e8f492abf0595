"""Pipelines take one input from its file to an answer. Users' own ones subclass `Pipeline` too."""

from harness.agent.pipelines.base import Pipeline

__all__ = ["Pipeline"]
