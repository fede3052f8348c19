"""Loopback servers that behave as the outside services' documentation says, faults included."""

import base64
import io
import json
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

from PIL import Image


class Server(ThreadingHTTPServer):
    """`answer(request)` gives a status, a body and perhaps headers; None hangs up."""

    request_queue_size = 512
    host = "127.0.0.1"

    def __init__(self, answer=None):
        super().__init__((self.host, 0), Handler)
        self.answer = answer or self.answer
        self.url = f"http://{self.host}:{self.server_port}"
        self.hits = Counter()
        self.faults = []  # given out first, one for each request

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # clients that are killed


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        parts = urlsplit(self.path)
        self.route, self.query = parts.path, dict(parse_qsl(parts.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.hits[self.route] += 1
        try:
            found = self.server.faults.pop(0)
        except IndexError:
            found = self.server.answer(self)
        if found is None:
            self.close_connection = True
            return
        status, body, headers = (*found, {})[:3]
        if not isinstance(body, bytes):
            body, headers = (
                json.dumps(body).encode(),
                {"Content-Type": "application/json", **headers},
            )
        headers = {"Content-Length": len(body), **headers}
        self.close_connection |= headers["Content-Length"] != len(body)
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_CONNECT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Flickr(Server):
    """Gives the first `cap` results of a search, then repeats its last page."""

    def __init__(self, photos, cap, per_page):
        super().__init__()
        self.photos, self.cap, self.per_page = photos, cap, per_page
        self.total = lambda true: true
        self.times = []
        self.is_empty = lambda query: False  # Flickr at times gives a page with no photos

    def answer(self, request):
        q = request.query
        self.times.append(time.monotonic())
        if q["api_key"] != "good-key":
            return 200, {
                "stat": "fail",
                "code": 100,
                "message": "Invalid API Key (Key has expired)",
            }
        if "min_taken_date" in q:
            found = [
                p
                for p in self.photos
                if q["min_taken_date"] <= p["datetaken"] <= q["max_taken_date"]
            ]
        else:
            found = [
                p
                for p in self.photos
                if int(q["min_upload_date"]) <= int(p["dateupload"]) <= int(q["max_upload_date"])
            ]
        found = [
            p for p in found if "license" not in q or str(p["license"]) in q["license"].split(",")
        ]
        start = min((int(q["page"]) - 1) * self.per_page, self.cap - self.per_page)
        total = self.total(len(found))
        page = {
            "page": int(q["page"]),
            "pages": -(-total // self.per_page),
            "perpage": self.per_page,
            "total": str(total),
            "photo": [] if self.is_empty(q) else found[start : start + self.per_page],
        }
        return 200, {"stat": "ok", "photos": page}


def flickr_photo(number, taken):
    uploaded = datetime.fromisoformat(taken).replace(tzinfo=UTC).timestamp() + 366 * 86400
    return {
        "id": str(number),
        "owner": f"{number % 7}@N0",
        "ownername": "Owner",
        "title": f"car {number}",
        "tags": "a b",
        "license": [4, "0"][number % 2],
        "datetaken": taken,
        "datetakenunknown": "0",
        "datetakengranularity": 0,
        "dateupload": str(int(uploaded)),
        "url_z": f"http://127.0.0.1:9/{number}_z.jpg",
    }


def api_error(message, code=None, param=None):
    kind = "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


class OpenAI(Server):
    """Chat completions, files and batches. `say(model, image, prompt)` gives the reply's text.

    Each entry of `endings` is the fate of one batch: ``expired`` answers half of it.
    """

    # The efforts that each reasoning model takes. Without one, it reasons at "medium".
    EFFORTS: ClassVar = {
        "gpt-6.1-terra": ("none", "low", "medium", "high"),
        "gpt-6.2-sol": ("low", "medium", "high"),
        "gpt-5.5": ("none", "low", "medium", "high"),
    }
    REASONING_TOKENS = 300

    def __init__(self, say):
        super().__init__()
        self.say, self.url = say, f"{self.url}/v1"
        self.billed, self.keys = Counter(), set()
        self.files, self.batches, self.endings = {}, {}, []
        self.lose_reply, self.deleted = False, set()
        self.retired, self.requests = set(), []

    def reasons(self, body):
        return body["model"] in self.EFFORTS and body.get("reasoning_effort") != "none"

    def complete(self, body):
        """The status and body of the reply to a chat request."""
        self.requests.append(body)
        model = body["model"]
        if model in self.retired:
            return 404, api_error(f"The model `{model}` does not exist.", "model_not_found")
        refused = {
            "max_tokens": model in self.EFFORTS,
            "temperature": self.reasons(body) and body.get("temperature") != 1,
            "reasoning_effort": body.get("reasoning_effort") not in self.EFFORTS.get(model, ()),
        }
        for name, is_refused in refused.items():
            if is_refused and name in body:
                return 400, api_error(f"Unsupported value: '{name}'.", "unsupported_value", name)
        return 200, self.chat(body)

    def chat(self, body):
        picture, prompt = body["messages"][0]["content"]
        data = base64.b64decode(picture["image_url"]["url"].partition(",")[2])
        schema = body["response_format"]["json_schema"]["schema"]
        assert set(schema["required"]) == set(schema["properties"])
        self.billed[body["model"], data] += 1
        text = self.say(body["model"], Image.open(io.BytesIO(data)), prompt["text"])
        message = {
            "role": "assistant",
            "content": text if isinstance(text, str) else json.dumps(text),
        }
        needed = 30 + (self.REASONING_TOKENS if self.reasons(body) else 0)
        used = min(needed, body.get("max_completion_tokens") or body.get("max_tokens") or needed)
        if used < needed:
            message["content"] = "" if self.reasons(body) else message["content"][:used]
        ending = "length" if used < needed else "stop"
        return {
            "id": f"chatcmpl-{self.billed.total()}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 260, "completion_tokens": used, "total_tokens": 260 + used},
        }

    def answer(self, request):
        self.keys.add(request.headers["Authorization"])
        match request.command, request.route.split("/")[2:]:
            case "POST", ["chat", "completions"]:
                return self.complete(json.loads(request.body))
            case "POST", ["files"]:
                form = BytesParser().parsebytes(
                    f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
                    + request.body
                )
                (data,) = (
                    part.get_payload(decode=True)
                    for part in form.get_payload()
                    if part.get_filename()
                )
                return 200, {"id": self.store(data)}
            case "DELETE", ["files", name]:
                self.deleted.add(name)
                return 200, {"id": name, "deleted": True}
            case "GET", ["files", name, "content"]:
                return 200, self.files[name]
            case "POST", ["batches"]:
                batch = {
                    **json.loads(request.body),
                    "id": f"batch_{len(self.batches)}",
                    "status": "validating",
                }
                self.batches[batch["id"]] = batch
                return None if self.lose_reply else (200, batch)
            case "GET", ["batches"]:
                return 200, {
                    "data": []
                    if "after" in request.query
                    else [self.advance(b) for b in self.batches.values()],
                    "has_more": False,
                }
            case "GET", ["batches", name]:
                return 200, self.advance(self.batches[name])
        return 404, {"error": {"message": "no such route"}}

    def store(self, data):
        self.files[name := f"file-{len(self.files)}"] = data
        return name

    def advance(self, batch):
        if batch["status"] != "in_progress":
            batch["status"] = {"validating": "in_progress"}.get(batch["status"], batch["status"])
            return batch
        batch["status"] = "completed"
        with suppress(IndexError):
            batch["status"] = self.endings.pop(0)
        if batch["status"] == "failed":
            batch["errors"] = {
                "data": [{"code": "token_limit_exceeded", "message": "The queue is full"}]
            }
            return batch
        rows = [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()][::-1]
        cut = len(rows) // 2 if batch["status"] == "expired" else len(rows)
        done, refused = [], []
        for row in rows[:cut]:
            status, body = self.complete(row["body"])
            line = {
                "custom_id": row["custom_id"],
                "response": {"status_code": status, "body": body},
            }
            (done if status == 200 else refused).append(line)
        lost = [
            {
                "custom_id": r["custom_id"],
                "response": None,
                "error": {"code": "batch_expired", "message": "Expired"},
            }
            for r in rows[cut:]
        ]
        for key, lines in (("output_file_id", done), ("error_file_id", refused + lost)):
            batch[key] = self.store("\n".join(map(json.dumps, lines)).encode()) if lines else None
        return batch
