"""Hosts that only serve files, from STATE_DIR/www/HOST/PATH: releases, chat attachments and a further site."""
import mimetypes

from assets import Stream
from common import Reply, redirect


class Files:
    def __init__(self, root):
        self.root = root

    def handle(self, r):
        path = (self.root / r.host / r.path.lstrip('/')).resolve()
        pointer = path.with_name(path.name + '.redirect')
        if not path.is_relative_to(self.root):
            return Reply(404)
        if pointer.is_file():
            return redirect(pointer.read_text())
        if not path.is_file():
            return Reply(404)
        kind = mimetypes.guess_type(path)[0] or 'application/octet-stream'
        return Reply(headers={'Content-Type': kind}, stream=Stream(path, path.stat().st_size, 1, '', 0, 0))
