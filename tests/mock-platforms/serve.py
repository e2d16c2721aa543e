#!/usr/bin/env python3
"""A loopback stand-in for YouTube and Bilibili, reached as an HTTP CONNECT proxy.

It ends each tunnel itself, with a certificate from its own test CA, and never opens a connection.
"""
import argparse
import json
import re
import ssl
import threading
import time
from collections import Counter, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import assets
from bilibili import Bilibili
from common import Reply, Request, as_json
from files import Files
from youtube import YouTube

YOUTUBE = re.compile(r'(.+\.)?(youtube\.com|googlevideo\.com)|youtu\.be')
BILIBILI = re.compile(r'(.+\.)?(bilibili\.com|bilivideo\.com|bilivideo\.cn)|b23\.tv')
FILES = re.compile(r'github\.com|.+\.(githubusercontent|oaiusercontent|example)\.com')
COUNTED = ['media_cut', 'media_stall', 'media_403', 'media_429', 'media_redirect', 'media_ignore_range',
           'api_429', 'empty_captions', 'endless_comments']
LARGEST_FAST_RANGE = 10 << 20


class Faults:
    """Each switch holds how many more times it fires; -1 means until changed."""

    def __init__(self):
        self.left, self.lock = dict.fromkeys(COUNTED, 0), threading.Lock()

    def take(self, name):
        with self.lock:
            left = self.left[name]
            self.left[name] -= left > 0
            return left != 0


class World:
    """Media, switches and counters, shared by all connections."""

    def __init__(self, media, excerpt, rate, www):
        self.media, self.excerpt, self.default_rate = media, excerpt, rate
        self.streams = [s for m in [*media, excerpt] for s in [*m.videos.values(), m.audio, m.dub, m.muxed]]
        self.lock = threading.Lock()
        self.generation, self.link_free_at = 0, 0
        self.reset()
        self.sites = [(YOUTUBE, YouTube(self)), (BILIBILI, Bilibili(self)), (FILES, Files(www))]

    def reset(self):
        self.faults, self.counts, self.log = Faults(), Counter(), deque(maxlen=1000)
        self.rate, self.url_seconds, self.delay_ms, self.reencoded = self.default_rate, 21540, 0, 0

    def site(self, host):
        return next((site for pattern, site in self.sites if pattern.fullmatch(host)), None)

    def count(self, name, amount=1):
        with self.lock:
            self.counts[name] += amount

    def expiry(self):
        return int(time.time()) + self.url_seconds

    def ticket(self, stream):
        return {'mock': f'{self.generation}.{self.streams.index(stream)}'}

    def redeem(self, query, expiry):
        generation, number = map(int, query['mock'].split('.'))
        if generation != self.generation or not int(query.get('notbefore', 0)) <= time.time() < int(expiry):
            return Reply(403)
        stream = self.streams[number]
        if self.reencoded and stream.width:  # another file under the same address
            stream = next(m.videos[min(m.videos)] for m in [*self.media, self.excerpt] if stream in [*m.videos.values(), m.muxed])
        return Reply(stream=stream)

    def pace(self, size):
        """Wait until `size` bytes fit through the one link all connections share."""
        if self.rate:
            with self.lock:
                until = self.link_free_at = max(self.link_free_at, time.monotonic()) + size / self.rate
            time.sleep(max(0, until - time.monotonic()))

    def control(self, method, path, query):
        if (method, path) == ('POST', '/reset'):
            self.reset()
        elif (method, path) == ('POST', '/expire'):
            self.generation += 1
        elif (method, path) == ('POST', '/set'):
            for name, value in query.items():
                if name in COUNTED:
                    self.faults.left[name] = int(value)
                elif name in ('rate', 'url_seconds', 'delay_ms', 'reencoded'):
                    setattr(self, name, int(value))
                else:
                    raise ValueError(f'unknown switch {name}')
        elif (method, path) != ('GET', '/stats'):
            return Reply(404)
        with self.lock:
            names = ['requests', 'bytes', 'media_requests', 'media_bytes', 'throttled_requests', 'refused_hosts']
            return as_json({**{n: self.counts[n] for n in names}, 'faults': self.faults.left, 'log': list(self.log)})


class Handler(BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True
    timeout = 120
    tunnel = None  # the host this connection is tunnelled to

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except OSError:
            pass  # the client went away, or did not trust the test CA

    def finish(self):
        super().finish()
        self.connection.close()

    def do_CONNECT(self):
        host = self.path.rpartition(':')[0].lower()
        if self.tunnel or not self.server.world.site(host):
            self.server.world.count('refused_hosts')
            self.close_connection = True
            return self.send(Reply(403))
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.tunnel, self.close_connection = host, False

    def do_GET(self):
        world, url = self.server.world, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        raw = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        try:
            if self.tunnel:
                reply = self.answer(Request(self.tunnel, url.path, query, self.headers, json.loads(raw or '{}')))
            elif url.netloc:  # plain http:// through the proxy
                world.count('refused_hosts')
                reply = Reply(403)
            else:
                reply = world.control(self.command, url.path, query)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            reply = Reply(400, repr(error).encode())
        self.send_stream(reply.stream, reply.headers) if reply.stream else self.send(reply)

    do_POST = do_HEAD = do_GET

    def answer(self, request):
        world = self.server.world
        is_media = request.path == '/videoplayback' or request.path.endswith('.m4s')
        world.count('requests')
        world.count('media_requests', is_media)
        with world.lock:
            world.log.append({'host': request.host, 'path': request.path, 'range': self.headers.get('Range'),
                              'cookie': self.headers.get('Cookie'), 'query': request.query,
                              'client': request.body.get('context', {}).get('client', {}).get('clientName')})
        time.sleep(world.delay_ms / 1000)
        if not FILES.fullmatch(request.host) and world.faults.take('media_429' if is_media else 'api_429'):
            return Reply(429, headers={'Retry-After': '1'})
        if is_media and world.faults.take('media_403'):
            return Reply(403)
        if is_media and world.faults.take('media_redirect'):
            other = 'rr2---sn-mock.googlevideo.com' if 'google' in request.host else 'upos-sz-mirrorhw.bilivideo.com'
            return Reply(302, headers={'Location': f'https://{other}{self.path}'})
        return world.site(request.host).handle(request)

    def start(self, status, headers, length):
        self.send_response(status)
        for name, value in {**headers, 'Content-Length': length}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.command != 'HEAD'

    def write(self, data):
        if self.tunnel:
            self.server.world.pace(len(data))
            self.server.world.count('bytes', len(data))
        self.wfile.write(data)

    def send(self, reply):
        if self.start(reply.status, reply.headers, len(reply.body)) and reply.body:
            self.write(reply.body)

    def send_stream(self, stream, given):
        world = self.server.world
        asked = re.fullmatch(r'bytes=(\d*)-(\d*)', self.headers.get('Range', ''))
        first, last, closed = 0, stream.size - 1, False
        status, headers = 200, {'Content-Type': 'video/mp4' if stream.width else 'audio/mp4', 'Accept-Ranges': 'bytes'}
        headers.update(given)
        if asked and any(asked.groups()) and not world.faults.take('media_ignore_range'):
            a, b = asked.groups()
            first = int(a) if a else max(0, stream.size - int(b))
            last, closed = min(last, int(b)) if a and b else last, bool(b)
            if first > last:
                return self.send(Reply(416, headers={'Content-Range': f'bytes */{stream.size}'}))
            status, headers['Content-Range'] = 206, f'bytes {first}-{last}/{stream.size}'
        left = last - first + 1
        slow = 'googlevideo' in self.tunnel and (not closed or left > LARGEST_FAST_RANGE)
        world.count('throttled_requests', slow)
        if not self.start(status, headers, left):
            return
        stall = world.faults.take('media_stall')
        if stall or world.faults.take('media_cut'):
            left, self.close_connection = left // 2, True
        with stream.path.open('rb') as file:
            file.seek(first)
            while left:
                block = file.read(min(left, 16384))
                left -= len(block)
                world.count('media_bytes', len(block))
                self.write(block)
                if slow:  # twice playing speed
                    time.sleep(len(block) * 8 / (2 * stream.bitrate))
        if stall:
            self.rfile.read(1)  # silent until the client gives up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('state', type=Path, help='writable directory for certificates and encoded streams')
    parser.add_argument('videos', nargs='*', type=Path, help='up to 9 video files (default: a 60 s test pattern)')
    parser.add_argument('--port', type=int, default=0, help='port on 127.0.0.1 (default: any free one)')
    parser.add_argument('--rate', type=int, default=0, help='bandwidth limit in bytes per second')
    parser.add_argument('--heights', type=int, nargs='+', choices=[360, 480, 720, 1080], default=[360, 720])
    args = parser.parse_args()
    if len(args.videos) > 9:
        parser.error('at most 9 videos')
    state = args.state.resolve()
    state.mkdir(parents=True, exist_ok=True)
    (state / 'ready.json').unlink(missing_ok=True)
    ca, cert, key = assets.make_certificates(state)
    sources = args.videos or [assets.test_pattern(state)]
    media = [assets.Media(source, state, args.heights) for source in sources]
    excerpt = assets.Media(sources[0], state, args.heights, limit=min(15, media[0].seconds / 2))

    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(('127.0.0.1', args.port), Handler)
    server.world = World(media, excerpt, args.rate, state / 'www')
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(cert, key)
    server.tls.set_alpn_protocols(['http/1.1'])
    ready = json.dumps({'proxy': f'http://127.0.0.1:{server.server_port}', 'ca': str(ca)})
    (state / 'ready.part').write_text(ready)
    (state / 'ready.part').rename(state / 'ready.json')
    print(ready, flush=True)
    try:
        server.serve_forever()
    except KeyboardInterrupt:
        pass


if __name__ == '__main__':
    main()
