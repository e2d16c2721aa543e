"""Types shared by the two sites and the server."""
import json
from dataclasses import dataclass, field

from assets import Stream


@dataclass
class Request:
    host: str
    path: str
    query: dict
    headers: object
    body: dict


@dataclass
class Reply:
    status: int = 200
    body: bytes = b''
    headers: dict = field(default_factory=dict)
    stream: Stream = None  # when set, the server answers with a byte range of this file


def as_json(value):
    return Reply(200, json.dumps(value, ensure_ascii=False).encode(), {'Content-Type': 'application/json; charset=utf-8'})


def as_text(text, kind='text/html'):
    return Reply(200, text.encode(), {'Content-Type': f'{kind}; charset=utf-8'})


def redirect(url):
    return Reply(302, headers={'Location': url})


def chapters(seconds):
    """Three equal chapters as (start, end, title), in whole seconds."""
    marks = [0, int(seconds / 3), int(seconds * 2 / 3), round(seconds)]
    return list(zip(marks, marks[1:], ['Opening', 'Middle part', 'Ending'], strict=False))
