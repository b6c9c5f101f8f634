"""Builds the description of a list and its agent under which history stores the list's runs."""

import os
from pathlib import Path

from taskpanel.agents.model import KnownList
from taskpanel.history.model import Origin


def origin_of(known: KnownList, restorable: bool) -> Origin:
    ref = known.ref
    return Origin(
        ref.name,
        # The real path, so that two panels that reach a list in different ways record one run.
        Path(os.path.realpath(ref.path)),
        restorable,
        ref.key,
        known.tool or (None if ref.is_writable else ref.kind),
        known.agent_name,
        known.project,
        known.branch,
        known.is_generated,
    )
