"""Files the stand-in needs: a test CA, DASH streams and caption cues."""
import hashlib
import json
import re
import struct
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

CERT_NAMES = ['youtube.com', '*.youtube.com', 'youtu.be', '*.googlevideo.com', 'bilibili.com',
              '*.bilibili.com', 'b23.tv', '*.bilivideo.com', '*.mcdn.bilivideo.cn',
              'github.com', '*.githubusercontent.com', '*.oaiusercontent.com', '*.example.com']
SEGMENT_SECONDS = 5
# delay_moov writes an edit list, so a frame keeps the time it has in the source.
FRAGMENTED = ['-movflags', '+dash+global_sidx+skip_trailer+delay_moov', '-f', 'mp4']


def run(*argv):
    done = subprocess.run([str(a) for a in argv], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f'{argv[0]} failed: {done.stderr[-2000:]}')
    return done.stdout


def make_certificates(state):
    """Write ca.pem, site.pem and site.key. The CA's own key is deleted after one signature."""
    ca, ca_key, cert, key = (state / n for n in ('ca.pem', 'ca.key', 'site.pem', 'site.key'))
    if not (ca.exists() and cert.exists() and key.exists()):
        new = ['openssl', 'req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256',
               '-nodes', '-days', '800']
        run(*new, '-keyout', ca_key, '-out', ca, '-subj', '/CN=mock-platforms test CA',
            '-addext', 'keyUsage=critical,keyCertSign')
        run(*new, '-keyout', key, '-out', cert, '-subj', '/CN=mock-platforms', '-CA', ca, '-CAkey', ca_key,
            '-addext', 'basicConstraints=critical,CA:FALSE', '-addext', 'extendedKeyUsage=serverAuth',
            '-addext', 'subjectAltName=' + ','.join(f'DNS:{n}' for n in CERT_NAMES))
        ca_key.unlink()
    return ca, cert, key


@dataclass
class Stream:
    path: Path
    size: int
    seconds: float
    codec: str
    index_start: int
    index_end: int  # inclusive
    width: int = 0
    height: int = 0
    fps: int = 0

    @property
    def bitrate(self):
        return round(self.size * 8 / self.seconds)


def probe(path):
    return json.loads(run('ffprobe', '-v', 'error', '-of', 'json', '-show_format', '-show_streams', path))


def describe(path):
    with path.open('rb') as f:
        head = f.read(1 << 20)
    at = 0
    while head[at + 4:at + 8] != b'sidx':
        at += struct.unpack_from('>I', head, at)[0]
    info = probe(path)
    stream = Stream(path, path.stat().st_size, float(info['format']['duration']), 'mp4a.40.2',
                    at, at + struct.unpack_from('>I', head, at)[0] - 1)
    track = info['streams'][0]
    if track['codec_type'] == 'video':
        config = head.index(b'avcC') + 5
        frames, per = map(int, track['r_frame_rate'].split('/'))
        stream.codec = 'avc1.' + head[config:config + 3].hex()
        stream.width, stream.height, stream.fps = track['width'], track['height'], round(frames / per)
    return stream


def test_pattern(state):
    """A 60 s clip with a burnt-in clock and a tone, for when no video is given."""
    path = state / 'pattern.mp4'
    if not path.exists():
        part = state / 'pattern.part'
        run('ffmpeg', '-v', 'error', '-y', '-f', 'lavfi', '-i', 'testsrc2=s=1280x720:r=10:d=60', '-f', 'lavfi',
            '-i', 'sine=440:d=60', '-c:v', 'libx264', '-preset', 'ultrafast', '-c:a', 'aac', '-f', 'mp4', part)
        part.rename(path)
    return path


class Media:
    """One source file as separate fragmented-MP4 streams, each ftyp, moov, sidx, then moof+mdat pairs."""

    def __init__(self, source, state, heights, limit=None):
        source = Path(source).resolve()
        info = probe(source)
        picture = next((s for s in info['streams'] if s['codec_type'] == 'video'), None)
        if not picture:
            raise SystemExit(f'{source} has no video track')
        with source.open('rb') as file:
            digest = hashlib.file_digest(file, 'sha256').hexdigest()[:16]
        folder = state / 'media' / f'{digest}-{limit or "all"}'
        folder.mkdir(parents=True, exist_ok=True)
        length = limit or float(info['format']['duration'])

        def encode(file, *options):
            if not (folder / file).exists():
                run('ffmpeg', '-v', 'error', '-y', *options, '-t', length, '-map_metadata', '-1',
                    '-map_chapters', '-1', *FRAGMENTED, folder / 'part')
                (folder / 'part').rename(folder / file)
            return describe(folder / file)

        # A rung names the short side, as on both sites: a vertical "720p" is 720 wide.
        short = min(picture['width'], picture['height']) // 2 * 2
        self.videos = {}
        for rung in [h for h in sorted(heights) if h <= short] or [min(heights)]:
            side = min(rung, short)
            self.videos[rung] = encode(
                f'{rung}p.mp4', '-i', source, '-map', '0:v:0', '-vf',
                f"scale='if(gt(iw,ih),-2,{side})':'if(gt(iw,ih),{side},-2)',format=yuv420p",
                '-c:v', 'libx264', '-preset', 'veryfast', '-crf', '26', '-sc_threshold', '0', '-g', '9999',
                '-force_key_frames', f'expr:gte(t,n_forced*{SEGMENT_SECONDS})')
        aac = ['-c:a', 'aac', '-ar', '44100', '-frag_duration', 2 * SEGMENT_SECONDS * 10 ** 6]
        has_sound = any(s['codec_type'] == 'audio' for s in info['streams'])
        sound = ['-i', source, '-map', '0:a:0'] if has_sound else ['-f', 'lavfi', '-i', 'anullsrc']
        self.audio = encode('audio.m4a', *sound, '-ac', '2', '-b:a', '96k', *aac)
        self.dub = encode('dub.m4a', '-f', 'lavfi', '-i', 'anullsrc', '-b:a', '32k', *aac)
        self.muxed = folder / 'muxed.mp4'
        if not self.muxed.exists():
            run('ffmpeg', '-v', 'error', '-y', '-i', self.videos[min(self.videos)].path, '-i', self.audio.path,
                '-c', 'copy', '-movflags', '+faststart', '-f', 'mp4', folder / 'part')
            (folder / 'part').rename(self.muxed)
        self.muxed = replace(self.videos[min(self.videos)], path=self.muxed, size=self.muxed.stat().st_size)
        self.seconds = length
        self.cues = read_cues(source, length)


def read_cues(source, seconds):
    """(start_ms, end_ms, text) from NAME.srt beside the video, else one numbered line every 4 s."""
    srt = source.with_suffix('.srt')
    if not srt.exists():
        return [(t * 1000, t * 1000 + 3500, f'This is caption line {t // 4 + 1} at second {t}.')
                for t in range(0, max(1, int(seconds) - 3), 4)]
    stamp = r'(\d+):(\d\d):(\d\d)[,.](\d{3})'
    cues = []
    for *n, text in re.findall(rf'{stamp} --> {stamp}[^\n]*\n(.+?)(?:\n\n|\Z)', srt.read_text('utf-8-sig'), re.S):
        start, end = (((int(h) * 60 + int(m)) * 60 + int(s)) * 1000 + int(ms) for h, m, s, ms in (n[:4], n[4:]))
        if start < seconds * 1000:
            cues.append((start, end, text.strip()))
    return cues
