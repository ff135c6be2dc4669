"""The local server of `annotate`.

It listens on loopback only. Every request needs the token and a loopback host name, and none may
come from another origin. It has no route to a file: excerpts are embedded in the page.
"""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from flask import Flask, Response, abort, redirect, request
from werkzeug.serving import WSGIRequestHandler, make_server

from earmark.errors import EarmarkError
from earmark.review.page import render_annotation_page, render_cards
from earmark.review.session import AnnotationSession

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 4096
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page itself has the rest.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _VerdictRequest(msgspec.Struct):
    id: int
    verdict: Literal["right", "wrong", "unsure"] | None
    start: float
    end: float


class AnnotationServer:
    """Serves `session`, until `finish` has written the model and returned its message.

    Attributes:
        app: The WSGI application.
        token: What every request must have as the parameter `token`.
        launch_code: Redirects to the page once. It stands for the token in a browser's command
            line, which other users of the machine can read.
        is_finished: Set once the response to a successful `finish` has been sent.
    """

    def __init__(self, session: AnnotationSession, finish: Callable[[], str]) -> None:
        self._session, self._finish, self._lock = session, finish, threading.Lock()
        self.token, self.launch_code = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.is_finished = threading.Event()
        self.app = app = Flask(__name__, static_folder=None)
        app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
        app.before_request(self._authorize_request)
        app.after_request(_add_security_headers)
        for error_type in (EarmarkError, msgspec.DecodeError, OSError):
            app.register_error_handler(error_type, lambda error: ({"error": str(error)}, 400))
        app.get("/")(self._get_page)
        app.post("/verdicts")(self._set_verdict)
        app.post("/batch")(self._propose_batch)
        app.post("/finish")(self._finish_session)

    @contextmanager
    def listen(self, port: int) -> Iterator[str]:
        """Serve in other threads, and yield the origin. If `port` is 0, a free one is used."""
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise EarmarkError(f"Port {port} cannot be used: {reason}. Change --port.") from None
        with listener:
            server = make_server(
                _HOST, port, self.app, True, request_handler=_QuietHandler, fd=listener.fileno()
            )
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield f"http://{_HOST}:{listener.getsockname()[1]}"
            finally:
                server.shutdown()
                with self._lock:  # A verdict that is being written is completed.
                    self.token = secrets.token_urlsafe()

    def _authorize_request(self) -> Any:
        if request.origin not in (None, request.host_url.removesuffix("/")):
            abort(403, "Requests from other origins are rejected.")
        if _is_equal_secret(request.args.get("launch", ""), self.launch_code):
            self.launch_code = secrets.token_urlsafe()
            return redirect(f"/?token={self.token}")
        if not _is_equal_secret(request.args.get("token", ""), self.token):
            abort(403, "The token is missing or outdated. Open the address that earmark printed.")
        return None

    def _get_page(self) -> str:
        with self._lock:
            session = self._session
            verdicts = {hit_id: session.get_verdict(hit_id) for hit_id in session.batch}
            state = self._get_state() | {
                "log": [[hit_id, *verdict] for hit_id, verdict in verdicts.items() if verdict]
            }
            cards = render_cards(session.batch)
            return render_annotation_page(cards, session.target, session.verdicts_path.name, state)

    def _set_verdict(self) -> dict[str, object]:
        body = msgspec.json.decode(request.get_data(), type=_VerdictRequest)
        with self._lock:
            self._session.set_verdict(body.id, body.verdict, (body.start, body.end))
            return self._get_state()

    def _propose_batch(self) -> dict[str, object]:
        with self._lock:
            cards = render_cards(self._session.propose_batch())
            return self._get_state() | {"cards": "".join(cards)}

    def _finish_session(self) -> Response:
        with self._lock:
            response = self.app.make_response({"message": self._finish()})
        response.call_on_close(self.is_finished.set)
        return response

    def _get_state(self) -> dict[str, object]:
        return {"totals": self._session.count_verdicts(), "messages": self._session.messages}


class _QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Log nothing, since each request line contains the token."""


def _is_equal_secret(value: str, secret: str) -> bool:
    return secrets.compare_digest(value.encode(errors="replace"), secret.encode())


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    return response
