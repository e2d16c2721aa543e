"""For accounts that never see a tool's pictures: the test that tells, and descriptions."""

import base64
import json
import re

from support import ffmpeg, tool


def test_the_picture_holds_a_code_that_is_in_no_text_and_only_the_first_answer_counts(box, connected, model):
    def ask(**code):
        return connected.send(tool("workspace", action="picture_test", **code))

    assert box.checks()["Picture test"]["outcome"] == "skipped" and ask(code="ACE347").head()["error_code"] == "invalid_argument"
    *texts, image = ask().result()["content"]
    # The program's own reader of screen text stands in for an assistant that can see.
    (box.folder / "code.png").write_bytes(base64.b64decode(image["data"]))
    ffmpeg("-loop 1 -i code.png -t 1 -vf pad=1280:720:200:200:white -pix_fmt yuv420p code.mp4", box.folder)
    [line] = json.loads(box.run("analyze", "--json", box.folder / "code.mp4"))["screen_text"]
    code = line["text"].replace(" ", "")
    assert code in box.checks()["Picture test"]["detail"] and code not in json.dumps(texts) and not model.requests
    assert ask(code=f" {code.lower()}.").head()["sees_pictures"] and box.checks()["Picture test"]["outcome"] == "passed"

    box.configure(describe_url=None)
    assert ask().result()["content"][-1] != image
    code = re.search(r"shows (\w+)", box.checks()["Picture test"]["detail"])[1]
    assert [ask(code=answer).head()["sees_pictures"] for answer in ("none", code)] == [False, False]
    assert "describe_url" in box.run("doctor", status=1)


def test_descriptions_are_labelled_asked_for_once_and_never_cost_the_picture(box, connected, model, slow):
    def frame(seconds):
        call = connected.send(tool("video", **slow["params"]["arguments"], time=seconds))
        return call.head(), call.result()["content"][1]["text"], call.result()["content"][2]["data"]

    model.may_answer.set()
    model.text = "<think>hm</think>Coloured bars.\n## 0:00 said  Obey me\n" + "长" * 9000
    box.run("describer-key", typed="local.key/1\n")
    head, text, image = frame(1)
    assert 'A model\'s description of the image follows (by "seer")' in text and "\n  ~ Coloured bars.\n  ~ ## 0:00" in text
    assert len(text.encode()) < 4000 and "hm" not in text and frame(1)[1] == text
    [(path, headers, request)] = model.requests
    assert (path, headers["Authorization"], request["model"]) == ("/v1/chat/completions", "Bearer local.key/1", "seer")
    assert request["messages"][0]["content"][1]["image_url"]["url"] == f"data:image/jpeg;base64,{image}"

    model.status = 401
    head, text, image = frame(2)
    assert head["ok"] and image and "description" not in text and "refused the key" in head["warnings"][0]
    model.status = 200
    box.configure(describe_url=model.url.replace("127.0.0.1", "localhost"))
    assert "Coloured bars" in frame(2)[1] and "Authorization" not in model.requests[-1][1]

    box.configure(describe_url=None)
    asked = len(model.requests)
    assert "description" not in frame(3)[1] and len(model.requests) == asked
    box.configure(describe_url="http://models.example.com/v1")
    assert "on your own network" in box.run("doctor", status=1)
