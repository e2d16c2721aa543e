"""What each kind of command gets, and when it gets nothing."""

import base64
import json
import signal
import time
from pathlib import Path

import pytest
from control_plane import KEY, TUNNEL, refusal
from support import ERAS, LIST, eventually, tool

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
}


@pytest.mark.parametrize("era", ERAS)
def test_the_official_client_completes_an_analysis_and_no_child_has_the_key(box, connected, era):
    listed, started, sheet, refused = box.client(
        era,
        f"{connected.url}/v1/mcp/{TUNNEL}",
        ["tools/list", None],
        ["start_video_analysis", {"url": "talk.mp4", "wait_seconds": 40}],
        ["get_video_analysis", {"wait_seconds": 40}],
        ["workspace", {"source": str(box.folder / "data/settings.toml")}],
    )
    assert len(listed["tools"]) == 9 and "not_in_library" in refused["content"][0]["text"]
    assert (
        all(words in sheet["content"][1]["text"] for words in ["会议记录", "blue room"])
        and sheet["content"][2]["type"] == "image"
    )
    progress = [report["progress"] for report in started["progress"]]
    assert progress and progress == sorted(set(progress))
    children = " ".join(path.read_text() for path in Path(f"/proc/{box.server.pid}/task").glob("*/children")).split()
    assert children and not any(
        KEY in Path(f"/proc/{child}/{part}").read_text() for child in children for part in ("environ", "cmdline")
    )


def test_a_child_that_inherits_the_environment_does_not_get_the_key(box):
    spy = box.folder / "bin/python3"
    spy.parent.mkdir()
    spy.write_text(f"#!/bin/sh\nenv >{box.folder}/seen\n")
    spy.chmod(0o755)
    box.environment |= {
        "PATH": f"{spy.parent}:/usr/bin:/bin",
        "VIDEO_EVIDENCE_MODELS": str(box.folder / "models"),
        "CONTROL_PLANE_API_KEY": KEY,
        "VIDEO_EVIDENCE_DESCRIBE_KEY": KEY,
    }
    box.run("yt-dlp", status=1)
    assert "VIDEO_EVIDENCE_DATA" in (seen := (box.folder / "seen").read_text()) and KEY not in seen


def test_both_eras_work_without_their_headers_and_straight_after_a_restart(box, connected):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}
    opened = connected.send({**LIST, "method": "initialize", "params": hello}).final()
    assert opened["resp_json"]["result"]["protocolVersion"] == "2025-06-18" and list(opened["resp_headers"]) == ["Content-Type"]
    ack = connected.send({"jsonrpc": "2.0", "method": "notifications/initialized"}).final()
    assert (ack["resp_type"], ack["resp_code"]) == ("notify_ack", 202)
    assert (
        "2026-07-28"
        in connected.send({**LIST, "method": "server/discover", "params": {"_meta": MODERN}}).result()["supportedVersions"]
    )
    box.stop()
    stale = {"mcp-session-id": ["from-before"], "ORIGIN": ["https://chatgpt.com"], "Accept": ["application/json"]}
    calls = [connected.send(tool("workspace", meta=meta, source="3.mp4"), headers=stale) for meta in (None, MODERN)]
    lists = [connected.send({**LIST, "params": {"_meta": meta}}) for meta in ({}, MODERN)]
    box.serve(**box.tunnel)
    assert [call.head()["duration"] for call in calls] == [3, 3] and [len(call.result()["tools"]) for call in lists] == [9, 9]


def test_every_command_of_a_large_and_untidy_batch_runs(box, connected):
    connected.ignores_limit = True
    ids = [0, "0", 2**53 + 1, 7, 7] + list(range(100, 140))
    calls = [
        connected.command(tool("workspace", id=id, source=f"{n % 8 + 1}.mp4"), trace_context={"a": 1}) for n, id in enumerate(ids)
    ]
    odd = [
        connected.command(LIST, is_odd=True, headers=None, channel=" MAIN "),
        connected.command(LIST, is_odd=True, channel=None),
        connected.command(LIST, created_at="1999-01-01T00:00:00Z"),
        connected.command(LIST, created_at="2099-01-01T00:00:00Z"),
    ]
    unknown = [connected.command(LIST, is_odd=True, command_type=kind) for kind in ("teleport", None)]
    broken = [
        "7",
        "null",
        '{"command_type": "jsonrpc", "request_id": "lone \\ud800", "shard_token": "s", "jsonrpc": {}}',
        '{"command_type": "jsonrpc", "request_id": "no token", "jsonrpc": {}}',
    ]
    connected.enqueue(*calls[:3], *unknown, *broken, *odd, *calls[3:])
    assert [call.head()["duration"] for call in calls] == [n % 8 + 1 for n in range(len(ids))]
    assert all(call.result()["tools"] and call.final()["channel"] == "main" for call in odd)
    assert not any(call.attempts for call in unknown) and 'Skipped a command of type "teleport"' in box.log()


def test_other_commands_and_channels_and_errors_get_their_own_replies(connected):
    def outcome(message=None, **fields):
        final = connected.send(message, **fields).final()
        error = (final.get("resp_json") or {}).get("error")
        return final["resp_type"], final["resp_code"], error["code"] if isinstance(error, dict) else error

    assert outcome(command_type="session_termination", headers={"Mcp-Session-Id": ["s"]}) == (
        "session_termination_response",
        204,
        None,
    )
    assert outcome(command_type="oauth_discovery") == ("oauth_discovery_response", 404, "not_found")
    assert outcome(LIST, channel="harpoon") == ("jsonrpc_response", 400, -32603)
    assert outcome({"jsonrpc": "2.0", "method": "x"}, channel="harpoon") == ("notify_ack", 400, None)
    assert outcome(command_type="session_termination", channel="harpoon") == ("session_termination_response", 400, None)
    assert outcome({**LIST, "method": "no/such", "params": {"_meta": MODERN}}) == ("jsonrpc_response", 404, -32601)
    assert outcome({**LIST, "params": {"_meta": MODERN}}, headers={"Mcp-Method": ["ping"]}) == ("jsonrpc_response", 400, -32020)
    assert outcome({"id": "no version", "method": 5})[2] == -32600
    assert outcome(tool("workspace", source="x" * (5 << 20))) == ("jsonrpc_response", 413, -32603)
    traced = connected.send(LIST, headers={"x-request-id": ["caller-9"]})
    assert traced.final() and traced.attempts[0][2]["X-Client-Request-Id"] == "caller-9"


def test_a_lost_notification_ends_the_progress_but_not_the_call(connected):
    connected.on_post.append(refusal(503))
    call = connected.send(
        tool("start_video_analysis", meta={"progressToken": "p"}, url="talk.mp4", depth="deep", wait_seconds=40)
    )
    assert call.head()["ok"] and [json.loads(raw)["resp_type"] for _, raw, _ in call.attempts] == [
        "jsonrpc_notify",
        "jsonrpc_response",
    ]


def test_a_picture_near_the_limit_arrives_whole(box, connected):
    arguments = {
        "video_id": connected.send(tool("workspace", source="noise.mp4")).head()["video_id"],
        "quantity": 1,
        "quality": "max",
    }
    image = connected.send(tool("video", **arguments)).result()["content"][-1]["data"]
    assert (
        len(base64.b64decode(image)) > 300_000
        and image == box.client(ERAS[1], box.url, ["video", arguments])[0]["content"][-1]["data"]
    )


def test_a_timeout_that_cannot_be_read_means_none_and_one_that_has_passed_means_silence(connected):
    odd = [None, 30, "4.5s", "1m30s", "-1s", "+0s", " 0s", "0s ", "30d", "1e3s", "s", "", "999999999999999999999999h", "9999999h"]
    expired = [connected.command(LIST, response_timeout=timeout) for timeout in ("0s", "0ms", "1ns")]
    calls = [connected.command(LIST, seconds=None, is_odd=True, response_timeout=timeout) for timeout in odd]
    connected.enqueue(*expired, *calls)
    assert all(call.result() for call in calls)
    with connected.changed:
        connected.on_poll.append("slow")
        expired.append(connected.send(LIST, seconds=1.5))
    eventually(lambda: expired[-1].handed_at)
    assert connected.send(LIST).result() and not any(call.attempts for call in expired)


def test_a_tool_is_told_its_deadline_and_its_job_goes_on(connected):
    head = connected.send(tool("start_video_analysis", url="talk.mp4", wait_seconds=40), seconds=10).head()
    assert head["status"] in ("queued", "running")
    eventually(lambda: connected.send(tool(head["next"]["tool"], **head["next"]["arguments"])).head()["status"] == "completed")


def test_a_slow_tool_answers_before_its_deadline_and_nothing_is_posted_after_one(box, connected, slow):
    assert connected.send(slow, seconds=6).head()["warnings"][0].startswith("description_failed")
    connected.on_post.append(refusal(429, Retry_After="3"))
    between_retries = connected.send(LIST, seconds=2)
    eventually(lambda: "1 expired" in box.checks()["Tunnel answers"]["detail"])
    assert len(between_retries.attempts) == 1


def test_a_full_queue_pauses_polling_and_loses_only_what_expires_in_it(box, connected, model, slow):
    first = connected.send(slow)
    assert connected.send(LIST).result() and not first.done.is_set(), "a quick call overtakes a slow one"
    calls = [connected.command(slow) for _ in range(40)]
    doomed = connected.command(LIST, seconds=1)
    connected.enqueue(*calls[:15], doomed, *calls[15:])
    eventually(lambda: "1 expired" in box.checks()["Tunnel answers"]["detail"] and len(connected.waiting) == 11)
    polls = len(connected.polls)
    time.sleep(0.5)
    assert (len(connected.polls), connected.polls[-1]["limit"], connected.open_poll) == (polls, 1, None)
    model.may_answer.set()
    assert all("Coloured bars" in call.result()["content"][1]["text"] for call in [first, *calls]) and not doomed.attempts


def test_a_repeat_is_run_again_only_if_its_answer_was_lost(box, connected, model, slow):
    running = connected.send(slow)
    eventually(lambda: model.requests)
    connected.repeat(running)
    connected.repeat(running, "shard-secret-new")
    assert connected.send(LIST).result()
    model.may_answer.set()
    eventually(lambda: len(running.acknowledged) == 2)
    connected.repeat(running)
    assert connected.send(LIST).result() and len(running.attempts) == 2 and len({raw for _, raw, _ in running.attempts}) == 1

    connected.on_post.append(refusal(500))
    lost = connected.send(tool("workspace", source="1.mp4"))
    eventually(lambda: "An answer was lost" in box.log())
    assert box.checks()["Tunnel answers"]["outcome"] == "failed" and "trace-42" in box.log()
    connected.repeat(lost)
    assert lost.head()["ok"] and lost.attempts[0][1] != lost.attempts[1][1]


def test_a_post_is_repeated_only_where_that_is_safe_and_with_the_same_bytes(connected):
    def attempts(*script):
        connected.on_post += script
        call = connected.send(tool("workspace", source="1.mp4"))
        eventually(lambda: not connected.on_post)
        # Whatever else it was going to post has come by then.
        time.sleep(0.7)
        return call, [raw for _, raw, _ in call.attempts]

    for first in [refusal(status) for status in (408, 429, 502, 503, 504)] + ["drop", "drop after"]:
        connected.on_post.append(first)
        call = connected.send(tool("workspace", source="1.mp4"))
        eventually(lambda call=call: call.acknowledged)
        assert len(call.attempts) == 2 and call.attempts[0][1] == call.attempts[1][1] and len(call.taken) == 1
    for status in (400, 404, 500):
        assert len(attempts(refusal(status))[1]) == 1
    assert len(attempts(*[refusal(503)] * 3)[1]) == 3
    small = attempts(refusal(413, "request_body_too_large"))[0]
    assert small.result()["isError"] and small.head()["error_code"] == "resource_limit"


def test_shutting_down_finishes_the_replies_in_hand(box, connected, model, slow):
    call = connected.send(slow)
    eventually(lambda: model.requests)
    box.server.send_signal(signal.SIGTERM)
    eventually(lambda: not connected.open_poll)
    model.may_answer.set()
    assert call.head()["ok"] and box.server.wait(30) == 0
