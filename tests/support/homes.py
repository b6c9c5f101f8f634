"""One home of one tool, through the parts of the product that read it."""

from taskpanel.agents.registry import make_vendor
from taskpanel.agents.running.finder import RunningAgents
from taskpanel.agents.transcripts.plans import TranscriptPlan


class Home:
    def __init__(self, kind, home, clock):
        self.home, self.clock, self.vendor = home, clock, make_vendor(kind, home, clock)
        self.transcripts, self.events = self.vendor.oldest_first, self.vendor.events
        self._finder, self._notices = RunningAgents(self.vendor), ()

    def scan(self, changed=None):
        found = self._finder.scan(changed)
        self._notices = found.notices
        return found

    def open(self, ref, reach=None):
        vendor = make_vendor(self.vendor.kind, self.home, self.clock)
        return vendor.open_plan(ref) or TranscriptPlan(vendor, ref, reach)

    def findings(self):
        # `doctor` loads SQLite, which a test holds that reading a home does not.
        from taskpanel.cli.doctor import vendor_findings

        return vendor_findings(self.vendor, self._notices)

    def __getattr__(self, name):
        return getattr(self.vendor.catalog(), name)
