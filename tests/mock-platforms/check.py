#!/usr/bin/env python3
"""Start the stand-in, run the real yt-dlp against it, and print 'N passed, N failed'."""
import argparse
import http.client
import json
import os
import re
import shutil
import ssl
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from urllib.parse import urlsplit

OPTIONS = ['--ignore-config', '--no-plugin-dirs', '--no-remote-components', '--no-cache-dir', '--no-js-runtimes',
           '--xff', 'never', '--color', 'never', '--socket-timeout', '15', '--extractor-retries', '1',
           '--use-extractors', 'youtube,youtube:search,BiliBili,BiliBiliSearch', '--no-playlist',
           '--no-check-formats', '-f', 'bv*/ba', '--compat-options', 'no-certifi']
CLIENTS = 'youtube:player_client=default,-web_embedded;skip=translated_subs'
YT, BILI = 'https://www.youtube.com/watch?v=', 'https://www.bilibili.com/video/'
HEADERS = {'User-Agent': 'Mozilla/5.0', 'Referer': 'https://www.bilibili.com/'}
CHECKS = []


def check(function):
    CHECKS.append((function.__name__.replace('_', ' '), function))


class Client:
    """Every request made here goes to the stand-in's port on 127.0.0.1."""

    def __init__(self, args, ready):
        self.args, self.proxy, self.ca = args, ready['proxy'], ready['ca']
        self.port = urlsplit(self.proxy).port
        self.work = Path(tempfile.mkdtemp(prefix='check-', dir=args.state))

    def control(self, path):
        link = http.client.HTTPConnection('127.0.0.1', self.port, timeout=10)
        link.request('GET' if path == '/stats' else 'POST', path)
        return json.load(link.getresponse())

    def get(self, url, span=None, headers=HEADERS, timeout=20):
        url = urlsplit(url)
        link = http.client.HTTPSConnection('127.0.0.1', self.port, timeout=timeout,
                                           context=ssl.create_default_context(cafile=self.ca))
        link.set_tunnel(url.hostname, url.port or 443)
        try:
            link.request('GET', f'{url.path}?{url.query}', headers={**headers, **({'Range': f'bytes={span}'} if span else {})})
            reply = link.getresponse()
            reply.body = reply.read()
            return reply
        finally:
            link.close()

    def ytdlp(self, target, *extra, js=False, clients=CLIENTS):
        self.folder = Path(tempfile.mkdtemp(dir=self.work))
        runtime = ['--js-runtimes', f'quickjs:{self.args.qjs}'] if js else []
        env = {'PATH': os.environ['PATH'], 'HOME': str(self.folder), 'TMPDIR': str(self.folder),
               'SSL_CERT_FILE': self.ca, 'LC_ALL': 'C.UTF-8'}
        return subprocess.run([self.args.yt_dlp, *OPTIONS, '--extractor-args', clients, *runtime, *extra,
                               '--proxy', self.proxy, '--', target],
                              cwd=self.folder, env=env, capture_output=True, encoding='utf-8', timeout=120)

    def info(self, target, *extra, **how):
        done = self.ytdlp(target, '-J', *extra, **how)
        assert done.returncode == 0, done.stderr
        self.warnings = done.stderr
        return json.loads(done.stdout)

    def dump(self, word):
        """The raw answer that --write-pages saved for the last run."""
        return json.loads(next(self.folder.glob(f'*{word}*.dump')).read_text('utf-8'))['data']

    def stream_url(self):
        return best_video(self.info(YT + 'mockVideo01'))['url']


def best_video(info):
    return max((f for f in info['formats'] if f.get('height')), key=lambda f: f['height'])


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


def read_index(head):
    """(init segment, [(start s, end s, first byte, last byte)]) from the first bytes of a stream."""
    at = 0
    while head[at + 4:at + 8] != b'sidx':
        at += struct.unpack_from('>I', head, at)[0]
    size, _, version, _, scale = struct.unpack_from('>I4sB3xII', head, at)
    layout = '>QQ2xH' if version else '>II2xH'
    clock, offset, count = struct.unpack_from(layout, head, at + 20)
    byte, segments = at + size + offset, []
    for n in range(count):
        length, ticks = struct.unpack_from('>II', head, at + 20 + struct.calcsize(layout) + 12 * n)
        segments.append((clock / scale, (clock + ticks) / scale, byte, byte + length - 1))
        clock, byte = clock + ticks, byte + length
    return head[:at], segments


def packet_times(path):
    out = subprocess.check_output(['ffprobe', '-v', 'error', '-show_entries', 'packet=pts_time', '-of', 'json', path])
    return sorted(float(p['pts_time']) for p in json.loads(out)['packets'])


def fetch_window(c, info):
    """A 10 s window of each stream, by closed ranges, decodes and keeps the video's own clock."""
    start = info['duration'] * 0.4
    end = min(start + 10, info['duration'] - 1)
    for f in (best_video(info), next(f for f in info['formats'] if f['vcodec'] == 'none')):
        init, segments = read_index(c.get(f['url'], '0-65535', f['http_headers']).body)
        wanted = [s for s in segments if s[1] > start and s[0] < end]
        piece = c.get(f['url'], f'{wanted[0][2]}-{wanted[-1][3]}', f['http_headers'])
        assert piece.status == 206 and piece.body[4:8] == b'moof'
        assert piece.headers['Content-Range'].endswith(f'/{segments[-1][3] + 1}')
        path = c.work / 'window.mp4'
        path.write_bytes(init + piece.body)
        times = packet_times(path)
        assert abs(times[0] - wanted[0][0]) < 0.05 and times[-1] > end - 0.25, (times[0], times[-1], wanted)
        subprocess.run(['ffmpeg', '-nostdin', '-v', 'error', '-xerror', '-i', path, '-f', 'null', '-'], check=True)
    assert c.control('/stats')['throttled_requests'] == 0


@check
def youtube_metadata_and_chapters(c):
    info = c.info(YT + 'mockVideo01')
    assert (info['title'], info['channel'], info['availability']) == ('Mock video 1', 'Mock Channel', 'public')
    assert (info['live_status'], info['upload_date'], len(info['chapters'])) == ('not_live', '20250301', 3)
    assert not c.warnings and c.control('/stats')['media_bytes'] == 0, c.warnings


@check
def youtube_url_forms(c):
    for url in ('youtu.be/%s?t=1m5s', 'm.youtube.com/shorts/%s', 'www.youtube.com/live/%s',
                'www.youtube-nocookie.com/embed/%s', 'music.youtube.com/watch?v=%s'):
        assert c.info('https://' + url % 'mockVideo01')['id'] == 'mockVideo01'


@check
def youtube_window_by_index(c):
    fetch_window(c, c.info(YT + 'mockVideo01'))


@check
def youtube_captions(c):
    info = c.info(YT + 'mockVideo01')
    manual, auto, translated = (next(t['url'] for t in tracks if t['ext'] == 'json3') for tracks in (
        info['subtitles']['en'], info['automatic_captions']['en-orig'], info['automatic_captions']['de']))
    assert json.loads(c.get(manual).body)['events'][0]['segs'][0]['utf8']
    assert 'segs' not in json.loads(c.get(auto).body)['events'][0]
    assert 'tlang=de' in translated and c.get(translated).status == 429
    c.control('/set?empty_captions=1')
    assert c.get(manual).body == b''


@check
def youtube_caption_variants(c):
    none, auto = c.info(YT + 'mockNoCaps0'), c.info(YT + 'mockAutoCap')
    assert not (none['subtitles'] or none['automatic_captions'] or none['chapters'] or auto['subtitles'])
    assert 'en-orig' in auto['automatic_captions']


@check
def youtube_original_track_outranks_the_dub(c):
    info = c.info(YT + 'mockDubbed0')
    ranks = {f['language']: f['language_preference'] for f in info['formats'] if f['vcodec'] == 'none'}
    assert ranks == {'de-DE': 5, 'en-US': 10}
    tracks = info['automatic_captions']
    assert {'de-orig', 'en-orig'} <= set(tracks) and 'tlang=en' in tracks['en'][0]['url']


@check
def youtube_search(c):
    first = c.info('ytsearch3:-some words', '--flat-playlist')['entries']
    assert len(first) == 3 and first[0]['title'] and first[0]['duration'] and first[0]['channel']
    assert c.info('ytsearch3:nothing', '--flat-playlist')['entries'] == []


@check
def youtube_comments(c):
    info = c.info(YT + 'mockVideo01', '--write-comments', clients=CLIENTS + ';comment_sort=top;max_comments=20,20,0,0')
    assert len(info['comments']) == info['comment_count'] == 20 and info['comments'][0]['like_count'] == 99


@check
def youtube_live_and_unlisted_resolve_without_error(c):
    assert c.info(YT + 'mockLive000')['live_status'] == 'is_live'
    assert c.info(YT + 'mockUnlist0')['availability'] == 'unlisted'


@check
def youtube_paid_film_resolves_to_its_trailer(c):
    assert c.info(YT + 'mockPaidTrl')['id'] == 'mockTrailer'


@check
def youtube_wait_before_playback(c):
    f = best_video(c.info(YT + 'mockAdWait0'))
    assert c.get(f['url'], '0-99').status == 403
    time.sleep(max(0, f['available_at'] - time.time()))
    assert c.get(f['url'], '0-99').status == 206


@check
def quickjs_solves_the_challenge(c):
    url = best_video(c.info(YT + 'mockNeedsJs', js=True))['url']
    assert 'n=solved' in url and c.get(url, '0-99').status == 206
    assert c.get(url.replace('n=solved', 'n=devlos'), '0-99').status == 403


@check
def quickjs_age_gate_holds_with_the_embedded_client_excluded(c):
    assert 'confirm your age' in c.ytdlp(YT + 'mockAgeGate', '-J', js=True).stderr
    assert 'WEB_EMBEDDED_PLAYER' not in [r['client'] for r in c.control('/stats')['log']]
    c.ytdlp(YT + 'mockAgeGate', '-J', js=True, clients='youtube:player_client=default')
    assert 'WEB_EMBEDDED_PLAYER' in [r['client'] for r in c.control('/stats')['log']]


@check
def bilibili_metadata_and_chapters(c):
    info = c.info(BILI + 'av1001', '--write-subs')
    assert (info['id'], info['uploader'], len(info['chapters'])) == ('BV1mockVid11', '模拟UP主', 3)
    assert list(info['subtitles']) == ['danmaku'] and 'only available when logged in' in c.warnings
    assert info['_old_archive_ids'] == ['bilibili 1001_part1'] and not list(c.folder.iterdir())


@check
def bilibili_window_by_index(c):
    info = c.info(BILI + 'BV1mockVid11')
    fetch_window(c, info)
    assert c.get(best_video(info)['url'], '0-99', headers={}).status == 403


@check
def bilibili_parts(c):
    one, two = c.info(BILI + 'BV1mockParts', '--write-pages'), c.dump('pagelist')
    assert one['id'] == 'BV1mockParts_p1' and len(two) == 2
    second = c.info(BILI + 'BV1mockParts?p=2')
    assert second['id'] == 'BV1mockParts_p2' and second['duration'] < one['duration']
    assert c.info(BILI + 'BV1mockVid11?p=1')['id'] == 'BV1mockVid11_p1'


@check
def bilibili_subtitles_when_offered(c):
    assert '-->' in c.info(BILI + 'BV1mockSubs1', '--write-subs')['subtitles']['zh-CN'][0]['data']


@check
def bilibili_danmaku(c):
    url = c.info(BILI + 'BV1mockVid11', '--write-subs')['subtitles']['danmaku'][0]['url']
    times = [float(t) for t in re.findall(r'<d p="([\d.]+)', zlib.decompress(c.get(url).body, -15).decode())]
    assert len(times) > 30 and times != sorted(times)
    assert c.get(url, headers={}).status == 412
    assert b'<text_side>' in zlib.decompress(c.get('https://comment.bilibili.com/20031.xml').body, -15)


@check
def bilibili_comments(c):
    info = c.info(BILI + 'BV1mockVid11', '--write-comments')
    assert len(info['comments']) == info['comment_count'] == 4 and 'like_count' not in info['comments'][0]
    hot, newest = (json.loads(c.get(f'https://api.bilibili.com/x/v2/reply?type=1&oid=1001&pn=1&sort={n}').body) for n in (2, 0))
    assert hot['data']['replies'][0]['like'] and (newest['code'], newest['data']['replies']) == (0, None)
    c.control('/set?endless_comments=24')
    assert len(c.info(BILI + 'BV1mockVid11', '--write-comments')['comments']) == 100


@check
def bilibili_search_has_titles_only_in_the_raw_answer(c):
    entries = c.info('bilisearch2:测试', '--flat-playlist', '--write-pages')['entries']
    assert len(entries) == 2 and not entries[0].get('title')
    assert '测试' in c.dump('search')['result'][0]['title']


@check
def bilibili_backup_urls_only_in_the_raw_answer(c):
    info = c.info(BILI + 'BV1mockPcdn1', '--write-pages')
    assert all(urlsplit(f['url']).port == 8082 for f in info['formats']) and 'upos-' not in json.dumps(info)
    assert c.get(c.dump('playurl')['dash']['video'][0]['backupUrl'][0], '0-99').status == 206


@check
def bilibili_preview_is_only_a_warning(c):
    assert c.info(BILI + 'BV1mockPrevw')['duration'] <= 15 and 'only the preview' in c.warnings


@check
def bilibili_short_link(c):
    reply = c.get('https://b23.tv/mockTwo')
    assert reply.status == 302 and 'BV1mockParts?p=2' in reply.headers['Location']


@check
def full_download_from_both_sites(c):
    for url in (YT + 'mockVideo01', BILI + 'BV1mockVid11'):
        c.control('/reset')
        done = c.ytdlp(url, '-f', 'wv', '--fixup', 'never', '-o', 'out.mp4')
        assert done.returncode == 0, done.stderr
        assert (c.folder / 'out.mp4').stat().st_size == c.control('/stats')['media_bytes']


@check
def media_faults(c):
    url = c.stream_url()
    for switch, status in {'media_403': 403, 'media_429': 429, 'media_redirect': 302}.items():
        c.control(f'/set?{switch}=1')
        assert [c.get(url, '0-99').status for _ in range(2)] == [status, 206], switch
    c.control('/set?media_cut=1')
    assert raises(http.client.IncompleteRead, lambda: c.get(url, '0-999'))
    c.control('/set?media_stall=1')
    assert raises(TimeoutError, lambda: c.get(url, '0-999', timeout=1))
    assert c.get(url, f'{10 ** 12}-').status == 416
    url = best_video(c.info(BILI + 'BV1mockPrevw'))['url']
    c.control('/set?media_ignore_range=1')
    assert c.get(url, '0-99').status == 200


@check
def expired_url_works_again_after_a_new_resolve(c):
    url = c.stream_url()
    c.control('/expire')
    assert c.get(url, '0-99').status == 403 and c.get(c.stream_url(), '0-99').status == 206
    c.control('/set?url_seconds=0')
    assert c.get(c.stream_url(), '0-99').status == 403


@check
def api_rate_limit(c):
    c.control('/set?api_429=-1')
    for url in (YT + 'mockVideo01', BILI + 'BV1mockVid11'):
        done = c.ytdlp(url, '-J')
        assert done.returncode == 1 and 'HTTP Error 429' in done.stderr


@check
def bandwidth_limit_and_open_range_throttle(c):
    f = best_video(c.info(YT + 'mockVideo01'))
    c.control('/set?rate=4000')
    began = time.monotonic()
    c.get(f['url'], '0-3999')
    assert time.monotonic() - began > 0.9
    assert c.get(f['url'], f'{f["filesize"] - 100}-').status == 206
    stats = c.control('/stats')
    assert (stats['throttled_requests'], stats['media_bytes']) == (1, 4100)


@check
def other_hosts_are_refused(c):
    assert raises(OSError, lambda: c.get('https://elsewhere.invalid/')) and c.control('/stats')['refused_hosts'] == 1


def refusal(url, words):
    def run(c):
        done = c.ytdlp(url, '-J')
        assert done.returncode == 1 and words in done.stderr, done.stderr
    CHECKS.append((f'refusal {re.split("[/=]", url)[-1] if "?p=" not in url else "missing part"}', run))


for url, words in {
    YT + 'mockPrivate': 'Private video', YT + 'mockAgeGate': 'confirm your age', YT + 'mockMembers': 'members-only',
    YT + 'mockPaid000': 'requires payment', YT + 'mockGeo0000': 'available in your country',
    YT + 'mockBotChk0': 'not a bot', YT + 'mockRemoved': 'has been removed', YT + 'mockRateLim': 'rate-limited',
    YT + 'mockSoon000': 'live event will begin', YT + 'mockNeedsJs': 'This video is not available',
    YT + 'mockUnknown': 'This video is unavailable',
    BILI + 'BV1mockPaid1': 'supporter-only', BILI + 'BV1mockLogin': 'registered users',
    BILI + 'BV1mockGone1': 'deleted or geo-restricted', BILI + 'BV1mockRisk1': 'exceeded the rate limit',
    BILI + 'BV1mockBot11': 'HTTP Error 412', BILI + 'BV1mockDeny1': 'please wait and try later',
    BILI + 'BV1mockShow1': 'No suitable extractor', BILI + 'BV1mockParts?p=9': 'No video formats found',
}.items():
    refusal(url, words)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('state', type=Path, help='writable directory, not in use by a running stand-in')
    parser.add_argument('video', nargs='?', help='video file of 6 s or more (default: the test pattern)')
    parser.add_argument('--yt-dlp', default='yt-dlp')
    parser.add_argument('--qjs', default='qjs', help='QuickJS; its checks are skipped when it is missing')
    parser.add_argument('--only', default='', help='run the checks whose name contains this')
    args = parser.parse_args()
    args.state = args.state.resolve()
    args.yt_dlp, args.qjs = (shutil.which(p) and os.path.abspath(shutil.which(p)) for p in (args.yt_dlp, args.qjs))
    if not args.yt_dlp:
        parser.error('yt-dlp was not found')
    server = subprocess.Popen([sys.executable, Path(__file__).with_name('serve.py'), args.state,
                               *filter(None, [args.video])], stdout=subprocess.PIPE, text=True)
    passed = failed = 0
    try:
        client = Client(args, json.loads(server.stdout.readline() or sys.exit('the stand-in did not start')))
        for name, function in CHECKS:
            if args.only not in name:
                continue
            if name.startswith('quickjs') and not args.qjs:
                print(f'skip {name} (no qjs)')
                continue
            client.control('/reset')
            try:
                function(client)
            except Exception as error:
                failed += 1
                print(f'FAIL {name}: {error!r}', flush=True)
            else:
                passed += 1
                print(f'ok   {name}', flush=True)
        shutil.rmtree(client.work)
    finally:
        server.terminate()
        server.wait()
    print(f'{passed} passed, {failed} failed')
    return 1 if failed or not passed else 0


if __name__ == '__main__':
    sys.exit(main())
