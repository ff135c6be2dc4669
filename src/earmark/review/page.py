"""The review page, which `review` writes to a file and `annotate` serves.

It is self-contained, and its security policy blocks every other resource.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark.files import hash_text
from earmark.review.excerpts import Excerpt
from earmark.review.verdicts import VERDICTS_HEADER, format_verdict_cells

_LOADER = PackageLoader(__package__, "assets")
_ENVIRONMENT = Environment(
    loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def render_cards(excerpts: Mapping[int, Excerpt]) -> list[str]:
    """Return the HTML of each hit. Its key is its number on the page."""
    template = _ENVIRONMENT.get_template("card.html")
    return [template.render(number=number, excerpt=item) for number, item in excerpts.items()]


def iter_review_page(
    cards: Iterable[str],
    excerpts: Sequence[Excerpt],
    title: str,
    messages: Sequence[str],
    page_path: str,
) -> Iterator[str]:
    """Yield the parts of a page with the `cards` of `excerpts`, which are numbered from 1.

    The browser stores verdicts under a key derived from the detections and from `page_path`, the
    page's absolute path.
    """
    detections = [excerpt.detection for excerpt in excerpts]
    detection_keys = [
        (detection.path, detection.target, detection.start, detection.end, detection.score)
        for detection in detections
    ]
    data = {
        "storageKey": f"earmark-review-{hash_text(ascii([page_path, detection_keys]))}",
        "header": VERDICTS_HEADER,
        "rows": format_verdict_cells(excerpts),
    }
    targets = sorted({detection.target for detection in detections})
    return _iter_page(
        "browser-store.js", cards, data, title=title, messages=messages, targets=targets
    )


def render_annotation_page(
    cards: Iterable[str], target: str, verdicts_name: str, state: Mapping[str, object]
) -> str:
    """Return the page that sends each verdict to the server, whose `state` it starts from."""
    return "".join(
        _iter_page("server-store.js", cards, state, title=target, verdicts_name=verdicts_name)
    )


def _iter_page(
    store_script: str, cards: Iterable[str], data: Mapping[str, object], **variables: object
) -> Iterator[str]:
    style, *scripts = (
        _LOADER.get_source(_ENVIRONMENT, name)[0]
        for name in ("style.css", "playback.js", "boundaries.js", store_script, "page.js")
    )
    script = '"use strict";\n' + "\n".join(scripts)
    return _ENVIRONMENT.get_template("page.html").generate(
        variables,
        is_served="verdicts_name" in variables,
        cards=cards,
        data=data,
        style=style,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
    )


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _format_timestamp(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{prefix}:{tenths / 10:04.1f}"


_ENVIRONMENT.filters |= {"base64": _encode_base64, "timestamp": _format_timestamp}
