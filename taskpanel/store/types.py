"""The data of lower layers that the store hands to the UI, which may not import those layers."""

from taskpanel.agent.catalog import ListSummary
from taskpanel.agents.model import ListRef
from taskpanel.history.model import RecordedTask, Run

__all__ = ["ListRef", "ListSummary", "RecordedTask", "Run"]
