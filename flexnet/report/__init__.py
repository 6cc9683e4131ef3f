"""Pictures, reports and dashboards."""

from .evaluation import Evaluation

__all__ = ["Evaluation"]
