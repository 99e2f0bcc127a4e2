"""Moved to batch/executor.py."""

from streamgenre.batch.executor import Executor as Spread
from streamgenre.batch.executor import open_executor as workers
from streamgenre.batch.executor import run_locally as in_turn

__all__ = ["Spread", "in_turn", "workers"]
