"""`lists`: what the panel's picker shows."""

import time
from argparse import Namespace

from taskpanel.agent.catalog import summarize_lists
from taskpanel.agent.home import config_folder
from taskpanel.cli.output import note, print_json, timestamp
from taskpanel.text import clean, duration, short_path


def lists(options: Namespace) -> None:
    config = config_folder(options.config_dir)
    summaries = summarize_lists(config)
    if options.json:
        records = [
            {
                "name": each.ref.name,
                "path": str(each.ref.path),
                "project": each.project and str(each.project),
                "done": each.done,
                "total": each.total,
                "updated": timestamp(each.updated),
                "live": each.live,
            }
            for each in summaries
        ]
        print_json({"lists": records})
        return
    if not summaries:
        note(f"No list in {short_path(config)} has tasks.")
    name_cells = max((len(each.ref.name) for each in summaries), default=0)
    for each in summaries:
        progress, age = f"{each.done}/{each.total}", duration(time.time() - each.updated)
        live = "live" if each.live else ""
        project = short_path(each.project) if each.project else ""
        line = f"{each.ref.name:<{name_cells}} {progress:>7} {age:>4}  {live:<4}  {project}"
        print(clean(line).rstrip())
