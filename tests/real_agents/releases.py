"""Says how to install each agent, how to start it offline, and what its tools are called.

Every agent plays the same story. It plans two steps if it can, writes a.py and edits it,
completes the first step, runs one command that passes and a test that fails, and says so.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.real_agents import model

# The agents run in a mount namespace, so that no recording holds a path of this machine.
HOME, PROJECT, FILE = "/srv", "/srv/shop", "/srv/shop/a.py"
PROMPT, LAST_MESSAGE = "Mend the marked sum", "The marked test still fails."
STEPS = ("Write the fix", "Run the tests")
OLD, NEW = "marked = 1", "marked = 2"
TOUCHED = "marked.log"
PASSING, FAILING = f"echo marked; touch {TOUCHED}", "python3 -m unittest marked_missing"


class Setup(NamedTuple):
    arguments: list
    environment: dict
    files: dict
    """The settings files, by their path under the home folder."""
    calls: list


class Release(NamedTuple):
    kind: str
    package: str
    program: str
    """A pattern for the program's path under node_modules."""
    api: Callable
    setup: Callable
    """It takes the model server's address, and returns a `Setup`."""
    interactive: tuple
    """The arguments that open its own screen. A first prompt follows them."""
    has_plan: bool = True


# These answer what an agent asks at its first interactive start.
FIRST_START = {
    ".claude.json": {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["none"], "rejected": []},
        "projects": {PROJECT: {"hasTrustDialogAccepted": True}},
    },
    ".copilot/config.json": {"trustedFolders": [PROJECT]},
}


def _story(write, edit, run, plan=None):
    """`plan` takes the statuses of both steps, and returns the call that sets them."""
    if plan is None:
        return [write, edit, run(PASSING), run(FAILING)]
    begin, go_on = plan("in_progress", "pending"), plan("completed", "in_progress")
    return [begin, write, edit, go_on, run(PASSING), run(FAILING)]


def _plan_call(tool, key, text_key, **more):
    def call(*statuses):
        pairs = zip(STEPS, statuses, strict=True)
        return tool, {key: [{text_key: text, "status": status, **more} for text, status in pairs]}

    return call


def _claude(address):
    def update(task, status):
        return "TaskUpdate", {"taskId": task, "status": status}

    environment = {
        "ANTHROPIC_BASE_URL": address,
        "ANTHROPIC_API_KEY": "none",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ENABLE_TASKS": "1",
        "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    }
    calls = [
        *(("TaskCreate", {"subject": step, "description": ""}) for step in STEPS),
        update("1", "in_progress"),
        ("Write", {"file_path": FILE, "content": f"{OLD}\n"}),
        ("Edit", {"file_path": FILE, "old_string": OLD, "new_string": NEW}),
        update("1", "completed"),
        update("2", "in_progress"),
        *(("Bash", {"command": command}) for command in (PASSING, FAILING)),
    ]
    arguments = ["-p", PROMPT, "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
    return Setup(arguments, environment, {}, calls)


def _codex(address):
    def patch(body):
        return "apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n"

    settings = f"""
        model_provider = "script"
        tools.update_plan.enabled = true
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false
        projects."{PROJECT}".trust_level = "trusted"
        [model_providers.script]
        name = "script"
        base_url = "{address}/v1"
        wire_api = "responses"
    """
    calls = _story(
        patch(f"*** Add File: a.py\n+{OLD}"),
        patch(f"*** Update File: a.py\n@@\n-{OLD}\n+{NEW}"),
        lambda command: ("exec_command", {"cmd": command}),
        _plan_call("update_plan", "plan", "step"),
    )
    arguments = ["exec", "--skip-git-repo-check", PROMPT]
    return Setup(arguments, {}, {".codex/config.toml": settings}, calls)


def _gemini(address):
    settings = {
        "model": {"name": "gemini-2.5-pro"},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    change = {"file_path": FILE, "instruction": "Count", "old_string": OLD, "new_string": NEW}
    calls = _story(
        ("write_file", {"file_path": FILE, "content": f"{OLD}\n"}),
        ("replace", change),
        lambda command: ("run_shell_command", {"command": command}),
        _plan_call("write_todos", "todos", "description"),
    )
    environment = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": address}
    files = {".gemini/settings.json": json.dumps(settings)}
    return Setup(["--yolo", "-p", PROMPT], environment, files, calls)


def _opencode(address, path_key="filePath", shell="bash", has_plan=True):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{address}/v1", "apiKey": "none"},
        "models": {"model": {}},
    }
    settings = {"model": "script/model", "provider": {"script": provider}, "autoupdate": False}
    calls = _story(
        ("write", {path_key: FILE, "content": f"{OLD}\n"}),
        ("edit", {path_key: FILE, "oldString": OLD, "newString": NEW}),
        lambda command: (shell, {"command": command, "description": "Run it"}),
        _plan_call("todowrite", "todos", "content", priority="high") if has_plan else None,
    )
    files = {".config/opencode/opencode.json": json.dumps(settings)}
    return Setup(["run", *PROMPT.split()], {"OPENCODE_DISABLE_MODELS_FETCH": "1"}, files, calls)


def _opencode2(address):
    return _opencode(address, "path", "shell", has_plan=False)


def _copilot(address):
    def plan(*statuses):
        rows = ", ".join(
            f"('{step}', '{step}', '{status.replace('completed', 'done')}')"
            for step, status in zip(STEPS, statuses, strict=True)
        )
        query = f"INSERT OR REPLACE INTO todos (id, title, status) VALUES {rows}"
        return "sql", {"description": "Plan", "query": query}

    calls = _story(
        ("create", {"path": FILE, "file_text": f"{OLD}\n"}),
        ("edit", {"path": FILE, "old_str": OLD, "new_str": NEW}),
        lambda command: ("bash", {"command": command, "description": "Run it"}),
        plan,
    )
    environment = {
        "COPILOT_PROVIDER_BASE_URL": f"{address}/v1",
        "COPILOT_MODEL": "gpt-4.1",
        "COPILOT_OFFLINE": "true",
    }
    return Setup(["-p", PROMPT, "--allow-all-tools"], environment, {}, calls)


def _pi(address):
    provider = {"baseUrl": f"{address}/v1", "api": "openai-completions", "apiKey": "none"}
    settings = {"providers": {"script": provider | {"models": [{"id": "model"}]}}}
    calls = _story(
        ("write", {"path": "a.py", "content": f"{OLD}\n"}),
        ("edit", {"path": "a.py", "edits": [{"oldText": OLD, "newText": NEW}]}),
        lambda command: ("bash", {"command": command}),
    )
    arguments = ["--provider", "script", "--model", "model", "-p", PROMPT]
    files = {".pi/agent/models.json": json.dumps(settings)}
    return Setup(arguments, {"PI_OFFLINE": "1"}, files, calls)


RELEASES = {
    "claude": Release(
        "claude",
        "@anthropic-ai/claude-code",
        "@anthropic-ai/claude-code-linux-*/claude",
        model.messages_api,
        _claude,
        ("--permission-mode", "default"),
    ),
    "codex": Release("codex", "@openai/codex", ".bin/codex", model.responses_api, _codex, ()),
    "gemini": Release(
        "gemini", "@google/gemini-cli", ".bin/gemini", model.gemini_api, _gemini, ("-i",)
    ),
    "opencode": Release(
        "opencode",
        "opencode-ai",
        "opencode-linux-*/bin/opencode",
        model.chat_api,
        _opencode,
        ("--prompt",),
    ),
    "opencode2": Release(
        "opencode",
        "@opencode/cli",
        "@opencode/cli-linux-*/bin/opencode",
        model.chat_api,
        _opencode2,
        ("--prompt",),
        has_plan=False,
    ),
    "copilot": Release(
        "copilot",
        "@github/copilot",
        "@github/copilot-linux-*/copilot",
        model.chat_api,
        _copilot,
        ("-i",),
    ),
    "pi": Release(
        "pi",
        "@earendil-works/pi-coding-agent",
        ".bin/pi",
        model.chat_api,
        _pi,
        ("--provider", "script", "--model", "model"),
        has_plan=False,
    ),
}
