//! Work is never done twice, and survives whatever happens to the processes that do it.

use std::io::Read;

use evidence::Record;
use evidence::coverage::State;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::client::Server;
use crate::scene::*;
use crate::support::*;

/// `talk.mp4`: six tiles with speech, subtitles and cuts, and key frames that do not fall on their edges.
pub fn with_talk() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    sandbox
        .script(&Vec::from_iter((0..25).map(|n| {
            text(f64::from(n * 7), f64::from(n * 7 + 5), &format!("Point number {n} of the talk"), SUBTITLE)
        })));
    let picture =
        "-f lavfi -i gradients=s=640x360:r=15:speed=0.03:seed=3,negate=enable='lt(mod(t,40),20)',ass=text.ass";
    sandbox.ffmpeg(&format!("{picture} -i s.wav -af apad=whole_dur=7,aloop=-1:112000 -t 180 {X264} -g 107 talk.mp4"));
    sandbox
}

fn unbroken(sandbox: &Sandbox) -> Record {
    sandbox.analyze_where("talk.mp4", "DATA", sandbox.path("unbroken"))
}

fn finish(mut running: Running) -> (Option<i32>, Record) {
    let mut json = String::new();
    running.0.stdout.take().unwrap().read_to_string(&mut json).unwrap();
    (running.0.wait().unwrap().code(), serde_json::from_str(&json).unwrap())
}

fn kill(worker: i32) {
    let _ = kill_process(Pid::from_raw(worker).unwrap(), Signal::KILL);
}

/// A copy of the main executable with no worker beside it, which can only answer from what is stored.
fn without_workers(sandbox: &Sandbox, arguments: &[&str]) -> std::process::Output {
    let copy = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::hard_link(PROGRAM, copy.path().join("alone")).unwrap();
    sandbox.program(copy.path().join("alone")).args(arguments).output().unwrap()
}

#[test]
fn a_second_run_starts_no_worker_and_another_depth_keeps_the_transcript() {
    let sandbox = Sandbox::with_base();
    assert!(!without_workers(&sandbox, &["analyze", "base.mp4"]).status.success());
    let first = sandbox.analyze("base.mp4");
    assert_eq!(record(without_workers(&sandbox, &["analyze", "--json", "base.mp4"])), first);
    assert_eq!(record(without_workers(&sandbox, &["analyze", "--json", &first.video_id.0])), first);

    let output = without_workers(&sandbox, &["analyze", "--json", "--depth", "deep", "base.mp4"]);
    let deep: Record = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &deep.speech), (Some(3), &first.speech));
    assert!(
        deep.screen_text.is_empty()
            && !deep.coverage.screen_text.failed.is_empty()
            && warnings(&deep).contains(&"picture_failed")
    );
    let retried = sandbox.analyze_with("base.mp4", &["--depth", "deep"]);
    assert_eq!(
        (retried.coverage.screen_text.state, retried.frames.len(), retried.warnings.len()),
        (State::Complete, 30, 0)
    );
}

#[test]
fn the_order_of_tiles_makes_no_difference() {
    let sandbox = with_talk();
    let with_threads = |threads: &str| {
        let mut command = sandbox.command(&["analyze", "--json", "--refresh", "talk.mp4"]);
        record(command.env("VIDEO_EVIDENCE_THREADS", threads).output().unwrap())
    };
    let in_order = with_threads("1");
    assert_eq!((in_order.screen_text.len(), said(&in_order).matches("blue room").count()), (25, 26));
    assert_eq!(with_threads("7"), in_order);
}

#[test]
fn a_killed_server_leaves_no_worker_and_its_job_resumes_to_the_same_result() {
    let sandbox = with_talk();
    sandbox.stdout(&["library", "add", "talk.mp4"]);
    sandbox.write("data/settings.toml", "threads = 1\n");
    let server = Server::start(&sandbox);
    let arguments = json!({"url": "talk.mp4", "wait_seconds": 0});
    let partial = eventually("some tiles are done", || {
        Some(server.post("start_video_analysis", &arguments))
            .filter(|reply| reply.head["progress"].as_f64().unwrap() > 0.2)
    });
    let workers = [server.process.workers("decoder"), server.process.workers("senses")].concat();
    drop(server);
    assert_eq!((partial.head["status"].as_str(), workers.len()), (Some("running"), 2));
    assert!(partial.text.contains("not done yet") && partial.text.contains("0:00 said"), "{}", partial.text);
    let alive = |id: &i32| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
    eventually("the workers exit", || (!workers.iter().any(alive)).then_some(()));

    let server = Server::start(&sandbox);
    let resumed = server.post("get_video_analysis", &json!({"job_id": partial.head["video_id"], "wait_seconds": 0}));
    assert!(resumed.head["progress"].as_f64() >= partial.head["progress"].as_f64(), "{}", resumed.head);
    assert_eq!(sandbox.analyze("talk.mp4"), unbroken(&sandbox));
}

#[test]
fn a_crash_of_either_worker_costs_nothing_but_time() {
    let sandbox = with_talk();
    let expected = unbroken(&sandbox);
    for role in ["senses", "decoder"] {
        let running = Running::start(&mut sandbox.command(&["analyze", "--json", "--refresh", "talk.mp4"]));
        eventually("the work begins", || running.workers("senses").pop());
        kill(eventually("the worker is there", || running.workers(role).pop()));
        assert_eq!(finish(running), (Some(0), expected.clone()), "{role}");
    }
}

#[test]
fn a_second_command_shares_the_job_and_takes_over_when_the_first_is_killed() {
    let sandbox = with_talk();
    let first = Running::start(&mut sandbox.command(&["analyze", "talk.mp4"]));
    eventually("the work begins", || first.workers("senses").pop());
    let second = Running::start(&mut sandbox.command(&["analyze", "--json", "talk.mp4"]));
    assert_eq!(failure_code(&mut sandbox.command(&["analyze", "said.txt"])), "not_media");
    assert!(second.workers("senses").is_empty() && second.workers("decoder").is_empty());
    drop(first);
    assert_eq!(finish(second), (Some(0), unbroken(&sandbox)));
}

#[test]
fn the_queue_has_a_limit_and_a_caller_who_waits_goes_ahead_of_it() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i testsrc=s=640x360:r=10:d=60 {X264} minute.mp4"));
    sandbox.ffmpeg("-stream_loop 119 -i minute.mp4 -c copy long.mp4");
    sandbox.stdout(&["library", "add", "."]);
    let server = Server::start(&sandbox);
    let variants = (4..=48).map(|frames| ("deep", frames)).chain((4..=24).map(|frames| ("standard", frames)));
    let mut replies = variants.map(|(depth, frames)| {
        server
            .post(
                "start_video_analysis",
                &json!({"url": "long.mp4", "depth": depth, "max_frames": frames, "wait_seconds": 0}),
            )
            .head
    });
    assert!(replies.by_ref().take(63).all(|head| head["ok"] == true));
    assert_eq!(sandbox.analyze_with("minute.mp4", &["--depth", "quick"]).frames.len(), 12);
    let codes: Vec<_> = replies.map(|head| head["error_code"].clone()).collect();
    assert_eq!(codes, [json!(null), json!("resource_limit"), json!("resource_limit")]);
}

#[test]
fn a_file_that_changes_under_the_analysis_is_refused() {
    let sandbox = with_talk();
    let mut running = Running::start(&mut sandbox.command(&["analyze", "talk.mp4"]));
    eventually("the work begins", || running.workers("senses").pop());
    std::fs::File::options().write(true).open(sandbox.path("talk.mp4")).unwrap().set_len(50_000).unwrap();
    assert!(std::io::read_to_string(running.0.stderr.take().unwrap()).unwrap().contains("(source_unavailable)"));
}

#[test]
fn a_silent_video_loads_no_speech_model() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -af volume=0 -c:v copy silent.mp4");
    let server = Server::start(&sandbox);
    let mapped = || std::fs::read_to_string(format!("/proc/{}/maps", server.process.workers("senses")[0])).unwrap();
    sandbox.analyze("silent.mp4");
    assert!(!mapped().contains("whisper") && !mapped().contains("moonshine"));
    sandbox.analyze("base.mp4");
    assert!(mapped().contains("whisper") && mapped().contains("moonshine"));
    assert!(!std::fs::read_to_string(format!("/proc/{}/maps", server.process.0.id())).unwrap().contains("libav"));
}

#[test]
fn a_model_that_cannot_be_had_fails_the_job_until_it_can() {
    let mut sandbox = Sandbox::with_base();
    sandbox.write("no-folder", "");
    assert_eq!(
        failure_code(sandbox.command(&["analyze", "base.mp4"]).env("VIDEO_EVIDENCE_MODELS", "no-folder/models")),
        "model_unavailable"
    );
    let models = std::mem::replace(&mut sandbox.models, "no-folder/models".into());
    let mut client = sandbox.client();
    client.open("base.mp4");
    let unread = client.call("subtitles", serde_json::json!({}));
    assert!(unread.code() == "model_unavailable" && unread.head.get("hint").is_none(), "{}", unread.head);
    assert_eq!(client.call("video", serde_json::json!({})).images.len(), 1);
    drop(client);
    sandbox.models = models;
    assert_sentence_at(&sandbox.analyze("base.mp4"), 0.0);
}

#[test]
fn a_wrong_setting_is_named_and_refused() {
    let sandbox = Sandbox::new();
    for (name, value) in [
        ("VIDEO_EVIDENCE_PROT", "1"),
        ("VIDEO_EVIDENCE_PORT", "70000"),
        ("VIDEO_EVIDENCE_THREADS", "0"),
        ("VIDEO_EVIDENCE_SPEECH_ENGINE", "best"),
    ] {
        let output = sandbox.command(&["models"]).env(name, value).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains(name) && message.contains("(invalid_setting)"), "{message}");
    }
    sandbox.write("data/settings.toml", "prot = 1\n");
    assert_eq!(failure_code(&mut sandbox.command(&["models"])), "invalid_setting");
    // As Windows Notepad saves it.
    sandbox.write("data/settings.toml", "\u{feff}# Mine\r\nport = 9000\r\n");
    sandbox.stdout(&["library", "add", "."]);
    let settings = String::from_utf8(sandbox.read("data/settings.toml")).unwrap();
    assert!(
        settings.contains("# Mine") && settings.contains("port = 9000") && settings.contains("library_folders"),
        "{settings}"
    );
}
