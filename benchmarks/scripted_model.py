"""A stand-in for the model, on loopback, that has an agent make given tool calls."""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Call = tuple[str, dict[str, Any]]


class ScriptedModel(ThreadingHTTPServer):
    """Takes the next of `calls` for each request. A generator may make it wait."""

    def __init__(self, calls: Iterator[Call]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.environment = {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server_port}",
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        self.results: dict[str, str] = {}
        """What each call returned, by the call's id."""
        self._calls = enumerate(calls)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply_to(self, request: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """One content block's start, and its delta."""
        for message in request["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_result":
                    self.results.setdefault(block["tool_use_id"], str(block.get("content")))
        # The agent also asks for such things as a title, and offers no tools then.
        if request.get("tools") and (found := next(self._calls, None)):
            number, (name, given) = found
            start = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            return start, {"type": "input_json_delta", "partial_json": json.dumps(given)}
        return {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            self.send_error(404)
            return
        block, delta = self.server.reply_to(request)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": [], "usage": usage}
        reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": reason}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, data in events.items():
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n".encode()
            )

    def log_message(self, *_: object) -> None:
        pass
