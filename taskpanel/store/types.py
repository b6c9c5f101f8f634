"""The data of lower layers that the store hands to the UI, which may not import those layers."""

from taskpanel.agent.catalog import ListSummary
from taskpanel.agent.places import Place
from taskpanel.history.model import RecordedTask, Run

__all__ = ["ListSummary", "Place", "RecordedTask", "Run"]
