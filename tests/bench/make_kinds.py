"""Makes a short video of each kind that people bring, with real speech and footage, and known text."""

import json
import random
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from make_videos import DATA, RATE, Span, ffmpeg, speech_track, write_overlay

SECONDS = 30
H264 = "-c:v libx264 -preset veryfast -crf 24 -g 150"
HEVC = "-c:v libx265 -preset ultrafast -crf 26 -x265-params log-level=error"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -row-mt 1 -crf 32 -b:v 0 -g 240"
AV1 = "-c:v libsvtav1 -preset 12 -crf 34"
OUTLINED = r"\bord2\3c&H000000&"


@dataclass
class Script:
    """What is said and shown. Places are on a page of 1280 by 720, which is stretched over the picture."""

    dice: random.Random
    speech: list[Span]
    vocabulary: list[str]
    drawn: list[Span] = field(default_factory=list)
    shown: list[Span] = field(default_factory=list)

    def words(self, count: int) -> str:
        return " ".join(self.dice.sample(self.vocabulary, count))

    def draw(self, start: float, end: float, text: str, look: str) -> None:
        self.drawn.append({"start": start, "end": min(end, SECONDS), "text": text, "look": rf"\c&HFFFFFF&{look}"})

    def expect(self, start: float, end: float, text: str) -> None:
        self.shown.append({"start": round(start, 2), "end": round(min(end, SECONDS), 2), "text": text})

    def show(self, start: float, end: float, text: str, look: str) -> None:
        self.draw(start, end, text, look)
        self.expect(start, end, text)

    def cues(self, most: int) -> list[tuple[float, float, str]]:
        """The speech in runs of so many words, or twice as many characters of Chinese."""
        cues = []
        for said in self.speech:
            units, joint = (said["text"].split(), " ") if said["text"].isascii() else (re.findall(r"\w{1,2}", said["text"]), "")
            count = -(-len(units) // most)
            step = (said["end"] - said["start"]) / count
            for index in range(count):
                text = joint.join(units[index * len(units) // count : (index + 1) * len(units) // count])
                cues.append((said["start"] + index * step, said["start"] + (index + 1) * step, text))
        return cues


def talking_head(script: Script) -> None:
    for start in (2, 18):
        script.show(start, start + 6, script.words(2).title(), rf"\an7\pos(80,560)\fs56\fad(300,300){OUTLINED}")
        script.show(start, start + 6, script.words(4).capitalize(), rf"\an7\pos(80,620)\fs38\fad(300,300){OUTLINED}")


def scrolling_code(script: Script) -> None:
    """Two quick scrolls and a slow one, with rests between."""
    pitch, moves = 24, [(0, 5, 0), (5, 6, 12), (6, 11, 0), (11, 12, 16), (12, 16, 0), (16, 26, 14), (26, 30, 0)]
    forms = ["let {}_{} = {}({});", "if {}.{}() > {}_{} then", "return {}({}, {}.{})", "# {} {} {} {}", "for {} in {}.{}({}):"]
    for row in range(28 + sum(rows for *_, rows in moves)):
        text = script.dice.choice(forms).format(*script.words(4).split())
        x, y, whole = 90 + 40 * script.dice.randrange(3), 20 + row * pitch, []
        for start, end, rows in moves:
            look = rf"\an7\fnDejaVu Sans Mono\fs19\c&H{'80C080' if text[0] == '#' else 'E0E0E0'}&"
            script.draw(start, end, text, rf"{look}\move({x},{y},{x},{y - rows * pitch})")
            whole += [start + (end - start) * step / 20 for step in range(21) if 0 <= y - rows * pitch * step / 20 <= 720 - pitch]
            y -= rows * pitch
        script.expect(whole[0], whole[-1], text)


def news_ticker(script: Script) -> None:
    script.draw(0, SECONDS, r"m 0 0 l 1280 0 1280 130 0 130", r"\an7\pos(0,590)\c&H602010&\p1")
    script.show(0, SECONDS, "WORLD NEWS", rf"\an9\pos(1250,24)\fs40{OUTLINED}")
    for start in range(0, SECONDS, 10):
        script.show(start, start + 10, script.words(5).upper(), r"\an7\pos(40,596)\fs56\b1")
    speed, letter, x = 160, 15.5, 100.0
    while x < 1280 + speed * (SECONDS - 8):
        text = f"{script.words(4).capitalize()} {script.dice.randint(2, 98)}%"
        look = rf"\an7\fnDejaVu Sans Mono\fs30\move({x:.0f},672,{x - speed * SECONDS:.0f},672)"
        script.draw(0, SECONDS, f"{text} |", look)
        script.expect(max(0, (x + len(text) * letter - 1280) / speed), x / speed, text)
        x += (len(text) + 3) * letter


def game(script: Script) -> None:
    script.show(0, SECONDS, f"Objective: {script.words(3)}", rf"\an7\pos(24,20)\fs28{OUTLINED}")
    for start in range(0, SECONDS, 2):
        script.show(start, start + 2, f"Score {start * 135 + 1000}", rf"\an8\pos(640,16)\fs40\c&H30E0FF&{OUTLINED}")
    for start in range(0, SECONDS, 3):
        script.show(start, start + 3, f"Ammo {script.dice.randint(10, 99)} of 120", rf"\an3\pos(1256,700)\fs36{OUTLINED}")
    for row, start in enumerate(range(1, SECONDS - 2, 2)):
        text = f"{script.words(1).title()}: {script.words(3)}"
        script.show(start, start + 7.5, text, rf"\an7\pos(24,{560 + row % 4 * 30})\fs26\bord1\3c&H000000&")


def animated_captions(script: Script) -> None:
    for start, end, text in script.cues(3):
        look = r"\an5\pos(640,480)\b1\fs36\bord2\3c&H000000&\fscx60\fscy60\t(0,150,\fscx100\fscy100)"
        script.show(start, end, text.upper(), rf"{look}\c&H{script.dice.choice(['FFFFFF', '30E0FF', '60FF60'])}&")


def subtitles(script: Script) -> None:
    for start, end, text in script.cues(7):
        script.show(start, end, text, rf"\an2\pos(640,690)\fs52{OUTLINED}")


def cover(script: Script) -> None:
    script.show(0, SECONDS, script.words(3).title(), r"\an5\pos(640,300)\fs90\b1")
    script.show(0, SECONDS, f"Episode {script.dice.randint(2, 300)}", r"\an5\pos(640,400)\fs50")


@dataclass
class Kind:
    footage: str
    picture: str
    encoder: str
    text: Callable[[Script], None]
    languages: tuple[str, ...] = ("en",)


PEOPLE = "cuts-documentary-anamorphic"
SHAKE = "crop=iw*0.8:ih*0.8:iw*(0.1+0.05*sin(t*3)+0.01*sin(t*17)):ih*(0.1+0.05*cos(t*2.3)+0.01*sin(t*23))"
KINDS = {
    "talking-head-480p-h264": Kind(PEOPLE, "fps=30,scale=854:480", H264, talking_head),
    "code-1080p60-vp9": Kind("", "color=0x202428:1920x1080:r=60", VP9, scrolling_code),
    "ticker-1080p-hevc": Kind(PEOPLE, "fps=25,scale=1920:1080", HEVC, news_ticker),
    "game-1080p60-h264": Kind("cuts-bikes", f"setpts=PTS/2,fps=60,{SHAKE},scale=1920:1080", H264, game),
    "vertical-1080p-av1": Kind(PEOPLE, "fps=30,crop=iw/3,scale=1080:1920", AV1, animated_captions),
    "handheld-4k-hevc": Kind(PEOPLE, f"fps=24,{SHAKE},scale=3840:2160:flags=bilinear", HEVC, lambda _: None),
    "podcast-720p-h264": Kind("", "color=0x503020:1280x720:r=25", H264, cover),
    "two-languages-480p-vp9": Kind("cuts-bikes", "fps=25,scale=854:480", VP9, subtitles, ("en", "zh")),
}


def make(kind: Kind, video: Path, dice: random.Random) -> None:
    pcm, speech, share = b"", [], SECONDS / len(kind.languages)
    for index, language in enumerate(kind.languages):
        spans: list[Span] = []
        while not spans:
            track, spans = speech_track(DATA / "speech", language, share, dice)
        pcm += track
        speech += [span | {edge: span[edge] + index * share for edge in ("start", "end")} for span in spans]
    vocabulary = sorted(set(re.findall(r"(?<= )[a-z]{4,8}(?= )", (DATA / "speech/refs.tsv").read_text(encoding="utf-8"))))
    kind.text(script := Script(dice, speech, vocabulary))
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "speech.raw").write_bytes(pcm)
        write_overlay(Path(scratch) / "text.ass", script.drawn)
        footage = ["-stream_loop", "-1", "-i", str(DATA / f"video/{kind.footage}.mp4")]
        source, picture = (footage, kind.picture) if kind.footage else (["-f", "lavfi", "-i", kind.picture], "null")
        sound = ["-f", "s16le", "-ar", str(RATE), "-i", "speech.raw", "-map", "0:v", "-map", "1:a", "-ar", "48000"]
        coding = [*kind.encoder.split(), "-pix_fmt", "yuv420p", "-t", str(SECONDS)]
        ffmpeg(*source, *sound, "-vf", f"{picture},setsar=1,ass=text.ass", *coding, video.resolve(), cwd=Path(scratch))
    video.with_suffix(".truth.json").write_text(json.dumps({"speech": speech, "screen_text": script.shown}), encoding="utf-8")


def made_kind(videos: Path, name: str, seed: str) -> Path:
    video = videos / f"kinds-{seed}" / f"{name}.mp4"
    if not video.with_suffix(".truth.json").exists():
        video.parent.mkdir(parents=True, exist_ok=True)
        make(KINDS[name], video, random.Random(f"{seed} {name}"))
    return video
