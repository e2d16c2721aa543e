"""Better models arrive by themselves, and nothing is used before it has got a known sample right."""

import json
import re
import shutil
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import stand_ins
from browser import Http
from support import PROJECT, TOOLS, eventually, ffmpeg

MANIFEST = tomllib.loads((PROJECT / "models/manifest.toml").read_text())
WHISPER_SMALL = TOOLS / "models-better/whisper-small"
SPANISH = "Buenos días a todos. Hoy vamos a hablar de la historia de nuestra ciudad y de las personas que viven en ella."
SELF_CHECK = "The meeting starts on Tuesday in the blue room."


@pytest.fixture
def models(box):
    """A models folder that the test may change, with links to the usual files."""
    folder = box.folder / "models"
    for model in (TOOLS / "models").glob("*/"):
        (folder / model.name).mkdir(parents=True)
        for file in model.iterdir():
            own = folder / model.name / file.name
            shutil.copy(file, own) if file.name.startswith(".") else own.symlink_to(file)
    shutil.copy(TOOLS / "models/tuning.json", folder)
    box.environment["VIDEO_EVIDENCE_MODELS"] = str(folder)
    for optional in ("ocr-tiny-detector", "ocr-tiny-recogniser"):
        box.run("models", "remove", optional)
    yield folder
    box.close()
    shutil.rmtree(folder)


@pytest.fixture
def hub(box, models):
    """It has Whisper small alone, and holds that back while `is_open` is clear."""
    files = {f"/{MANIFEST['whisper-small']['hub']}/{file['path']}": file for file in MANIFEST["whisper-small"]["files"]}

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            server.asked.append(self.path.split("/")[2])
            if not (file := files.get(self.path)):
                return self.send_error(403)
            self.send_response(200)
            self.send_header("Content-Length", file["bytes"])
            self.end_headers()
            server.is_open.wait(120)
            with (WHISPER_SMALL / file["name"]).open("rb") as content:
                self.connection.sendfile(content)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.is_open = [], threading.Event()
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    box.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
    del box.environment["VIDEO_EVIDENCE_FETCH_BETTER_MODELS"]
    yield server
    server.is_open.set()
    server.shutdown()


@pytest.fixture
def spanish(box):
    subprocess.run(["espeak-ng", "-v", "es", "-s", "140", "-w", box.folder / "es.wav", SPANISH], check=True)
    return box.folder / "es.wav"


def pass_off(models, model):
    """As if the files had matched their checksums when they were fetched."""
    for file in MANIFEST[model]["files"]:
        found = (models / model / file["name"]).stat()
        seconds, rest = divmod(found.st_mtime_ns, 10**9)
        (models / model / f".{file['name']}.checked").write_text(f"{file['sha256']} {found.st_size} {seconds}.{rest}")


def engines(record):
    return {line["engine"] for line in record["speech"]}


def state(box, model):
    return next(row.split()[1] for row in box.run("models").splitlines() if row.startswith(f"{model} "))


def test_a_server_answers_with_the_fallback_while_the_better_model_arrives(box, hub, spanish):
    box.run("library", "add", spanish)
    box.serve()
    first = box.call("start_video_analysis", url="es.wav")
    assert first["status"] == "completed" and "(recognised, Whisper base)" in first["text"]
    eventually(lambda: "whisper-small" in hub.asked)
    waiting = box.call("get_video_analysis", job_id=first["video_id"])
    assert "Whisper base stood in for a better speech model. Whisper small is being fetched" in waiting["text"]
    assert state(box, "whisper-small") == "fetching"

    hub.is_open.set()
    eventually(lambda: "Whisper small is here now" in box.call("get_video_analysis", job_id=first["video_id"])["text"])
    second = box.call("start_video_analysis", url="es.wav")
    assert "(recognised, Whisper small)" in second["text"] and "la historia de nuestra" in second["text"]
    assert "Parakeet TDT 0.6B v3 could not be fetched" in second["text"] and sum("parakeet" in name for name in hub.asked) == 1
    assert box.call("start_video_analysis", url="es.wav")["cache_status"] == "hit"


def test_the_command_waits_for_the_better_model_and_a_removed_one_stays_away(box, hub, models, spanish):
    quick = box.analyze(spanish, "--depth", "quick")
    assert engines(quick) == {"whisper-base"} and not quick["warnings"] and not hub.asked
    hub.is_open.set()
    output, said = box.begin("analyze", "--json", spanish).communicate(timeout=300)
    assert engines(json.loads(output)) == {"whisper-small"} and "Fetching Whisper small (970 MB)" in said
    assert engines(box.analyze(spanish, "--depth", "quick")) == {"whisper-small"}

    box.run("models", "remove", "whisper-small")
    hub.asked.clear()
    assert sum(file.stat().st_size for file in (models / "whisper-small").rglob("*")) < 10_000
    assert engines(box.analyze(spanish)) == {"whisper-small"}
    assert engines(box.analyze(spanish, "--refresh")) == {"whisper-base"} and not hub.asked
    assert "nothing stands in" in box.run("models", "remove", "whisper-base", status=1)


def test_a_model_is_imported_under_any_names_and_only_whole(box, models, spanish):
    (stick := box.folder / "stick/deep/down").mkdir(parents=True)
    for index, file in enumerate(MANIFEST["whisper-small"]["files"]):
        assert "no missing model whole" in box.run("models", "import", box.folder / "stick", status=1)
        (stick / f"file {index}").symlink_to(WHISPER_SMALL / file["name"])
    stored = box.analyze(spanish)
    assert box.run("models", "import", box.folder / "stick") == "Imported Whisper small.\n"
    box.run("models", "fetch", "whisper-small")
    # What was heard stays if it cannot be heard again.
    spanish.rename(box.folder / "moved.wav")
    assert box.analyze(stored["video_id"])["speech"] == stored["speech"]
    assert engines(box.analyze(box.folder / "moved.wav")) == {"whisper-small"}


def test_a_wrong_model_stays_off_and_the_fallback_gives_the_right_words(box, models):
    stand_ins.parakeet(models / "parakeet")
    pass_off(models, "parakeet")
    record = box.analyze("talk.mp4", "--depth", "quick"), box.analyze("talk.mp4")
    assert engines(record[1]) == {"moonshine-base"} and "in the blue room" in record[1]["speech"][0]["text"]
    assert "failed its self-check" in record[1]["warnings"][0]["message"] and state(box, "parakeet") == "off"
    check = box.checks()["self-check of Parakeet TDT 0.6B v3"]
    assert check["outcome"] == "failed" and f'for "{SELF_CHECK}" it gave "t' in check["detail"]
    box.configure(speech_engine="parakeet")
    assert "model_unavailable" in box.run("analyze", "talk.mp4", status=1)


def test_a_wrong_rewrite_is_caught_and_made_again(box, models):
    [link] = (models / "moonshine-base").glob("rewritten-*")
    original = link.readlink()
    link.unlink()
    shutil.copytree(original, link)
    # As if signed weights had been taken for unsigned ones, in a part of the encoder.
    weights = bytearray((link / "encoder.weights").read_bytes())
    weights[-6_000_000:] = weights[-6_000_000:].translate(bytes(byte ^ 0x80 for byte in range(256)))
    (link / "encoder.weights").write_bytes(weights)
    record = box.analyze("talk.mp4", "--depth", "quick")
    assert engines(record) == {"moonshine-base"} and "in the blue room" in record["speech"][0]["text"]
    check = box.checks()["self-check of Moonshine base"]
    assert check["outcome"] == "passed" and "On a known sample" in check["detail"] and "rewritten anew" in check["detail"]


def test_sense_voice_takes_its_languages_and_its_tags_reach_the_timeline_and_subtitles(box, models):
    stand_ins.sense_voice(models / "sense-voice", says=SELF_CHECK)
    pass_off(models, "sense-voice")
    (box.folder / "said.txt").write_text("Please close the door behind you when you leave.")
    chord = "aevalsrc=0.1*(sin(2*PI*262*t)+sin(2*PI*330*t)):s=16000:d=6"
    sounds = f"-f lavfi -i flite=textfile=said.txt:voice=rms -f lavfi -i {chord}"
    ffmpeg(f"{sounds} -filter_complex [0]apad=whole_dur=8[a];[a][1]concat=v=0:a=1 song.wav", box.folder)
    assert engines(box.analyze(box.folder / "song.wav")) == {"moonshine-base"}

    record = box.analyze(box.folder / "song.wav", "--language", "ko")
    [line] = record["speech"]
    assert (line["engine"], line["language"], line["text"]) == ("sense-voice", "ko", SELF_CHECK)
    starts = [word["start"] for word in line["words"]]
    assert starts[-1] - starts[1] == pytest.approx(7 * 0.18, abs=0.01)
    tags = [(round(tags["start"]), tags["emotion"], tags["event"]) for tags in record["sound_tags"]]
    assert tags == [(0, "HAPPY", "BGM"), (8, None, "BGM")]
    timeline = box.run("analyze", box.folder / "song.wav", "--language", "ko")
    assert "0:00 sound  music, a voice that sounds happy" in timeline and "0:08 sound  music (somewhere up to 0:14)" in timeline

    box.serve()
    reply = box.call("subtitles", video_id=record["video_id"], mode="stt", language="ko")
    assert [(said["text"], said.get("emotion"), said["event"]) for said in reply["segments"]] == [
        (SELF_CHECK, "HAPPY", "BGM"),
        ("", None, "BGM"),
    ]
    assert reply["summary"] == {"lang": {"ko": 1}, "emotion": {"HAPPY": 1}, "event": {"BGM": 2}} and "lyrics" in reply["hint"]


def slides(box, *lines):
    """Each for three seconds."""
    for index, line in enumerate(lines):
        (box.folder / f"{index}.txt").write_text(line)
    font = "fontfile=/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc:fontsize=44:x=80:y=200"
    drawn = "".join(f",drawtext=textfile={index}.txt:{font}:enable='eq(floor(t/3),{index})'" for index in range(len(lines)))
    ffmpeg(f"-f lavfi -i color=white:s=960x540:r=5:d={3 * len(lines)}{drawn} -pix_fmt yuv420p slides.mp4", box.folder)
    return box.folder / "slides.mp4"


@pytest.mark.parametrize("folder", ["models", "models-with-tiny"])
def test_a_script_that_no_model_reads_is_reported_as_unread_and_japanese_is_read(box, folder):
    box.environment["VIDEO_EVIDENCE_MODELS"] = str(TOOLS / folder)
    japanese, dotted = "ご視聴ありがとうございました", "Contents . . . . . . . . . . . . 12"
    video = slides(box, "오늘 회의는 아홉 시에 시작합니다", japanese, "Встреча начинается в девять", dotted, "Цена 1500 рублей")
    record = box.analyze(video)
    texts = [line["text"] for line in record["screen_text"]]
    # Whether the number is kept depends on how sure the model was of the letters around it.
    assert texts[0] == japanese and texts[1].startswith("Contents") and texts[2:] in ([], ["\ufffd 1500 \ufffd"]), texts
    assert [(round(span["start"]), round(span["end"])) for span in record["coverage"]["unread_text"]] == [
        (0, 3),
        (6, 9),
        (12, 15),
    ]
    assert "Text left unread, probably in a script that no installed model knows: 0:00-0:03" in box.run("analyze", video)


def test_unread_text_calls_for_the_script_readers_and_is_read_once_one_is_here(box, hub, models):
    video = slides(box, "Meeting at nine", "Встреча начинается в девять")
    assert "could not be fetched" in box.analyze(video)["warnings"][0]["message"]
    assert sorted(hub.asked) == ["cyrillic_PP-OCRv5_mobile_rec_onnx", "korean_PP-OCRv5_mobile_rec_onnx"]
    stand_ins.text_reader(models / "ocr-cyrillic", "Проверка 4096 раз")
    pass_off(models, "ocr-cyrillic")
    record = box.analyze(video)
    assert [line["text"] for line in record["screen_text"]] == ["Meeting at nine", "Проверка 4096 раз"]
    assert not record["coverage"]["unread_text"] and not record["warnings"]


def test_an_idle_server_tunes_itself_on_new_hardware(box, models):
    file = models / "tuning.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"machine": "another", "batch": 0}))
    assert box.checks()["tuning"]["outcome"] == "skipped"
    box.serve()
    tuning = eventually(lambda: (tuning := json.loads(file.read_text()))["machine"] != "another" and tuning, seconds=300)
    assert tuning["speed"] > 0 and tuning["batch"] > 0 and 1 <= tuning["lanes"] <= tuning["threads"]
    assert "x real time" in box.checks()["tuning"]["detail"]


def test_the_panel_lists_fetches_removes_and_imports_models(box, hub, models):
    box.serve()
    owner = Http(box).claim()
    row = lambda: re.search(r'value="whisper-small">.*?</form>', owner.get("/maintenance").text, re.DOTALL)[0]  # noqa: E731
    assert "Apache-2.0" in row() and 'value="fetch"' in row() and "An hour of 720p in about" in owner.get("/").text
    owner.post("/maintenance", act="fetch", model="whisper-small")
    eventually(lambda: "Fetching · 0%" in row())
    assert "remove it afterwards" in owner.post("/maintenance", act="remove", model="whisper-small").text
    hub.is_open.set()
    eventually(lambda: "Here" in row() and owner.post("/maintenance", act="remove", model="whisper-small").status == 303)
    assert 'value="fetch"' in row()
    assert owner.post("/maintenance", act="import", folder=str(WHISPER_SMALL)).status == 303 and "Here" in row()
