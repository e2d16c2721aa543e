//! The tools through a real MCP client, and which files each way in can reach.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use base64::Engine;
use serde_json::{Value, json};

use crate::scene::*;
use crate::support::*;

const START: &str = "start_video_analysis";
const GET: &str = "get_video_analysis";

pub struct Reply {
    pub head: Value,
    pub timeline: String,
    pub images: Vec<Vec<u8>>,
}

impl Reply {
    /// Checks what hosts need of every reply.
    fn new(result: &Value) -> Self {
        let blocks = result["content"].as_array().unwrap_or_else(|| panic!("{result}"));
        let texts: Vec<&str> = blocks.iter().map_while(|block| block["text"].as_str()).collect();
        let head: Value = serde_json::from_str(texts[0]).unwrap();
        assert!(
            result.to_string().len() < 1_000_000
                && texts.concat().len() <= 24_000
                && result.get("structuredContent").is_none()
        );
        assert_eq!(
            (head["ok"] == true, head["error_code"].is_null()),
            (result["isError"] != true, result["isError"] != true)
        );
        assert_eq!(head["trace_id"].as_str().unwrap().len(), 32);
        let image =
            |block: &Value| base64::engine::general_purpose::STANDARD.decode(block["data"].as_str().unwrap()).unwrap();
        Self { head, timeline: texts[1..].concat(), images: blocks[texts.len()..].iter().map(image).collect() }
    }

    fn code(&self) -> &str {
        self.head["error_code"].as_str().unwrap_or("none")
    }
}

pub struct Server {
    pub process: Running,
    address: String,
}

impl Server {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut process = Running::start(sandbox.command(&["serve"]).env("VIDEO_EVIDENCE_PORT", "0"));
        let mut line = String::new();
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { process, address: line.split('/').nth(2).unwrap_or_else(|| panic!("{line}")).to_owned() }
    }

    fn http(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let kinds = "Content-Type: application/json\r\nAccept: application/json, text/event-stream";
        write!(socket, "{request} HTTP/1.0\r\n{host}{headers}{kinds}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let response = std::io::read_to_string(socket).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// A bare call, for tests that cannot wait for a client to start.
    pub fn post(&self, tool: &str, arguments: &Value) -> Reply {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
        Reply::new(&serde_json::from_str::<Value>(&self.http("POST /mcp", "", &call.to_string()).1).unwrap()["result"])
    }
}

/// The official Python client.
struct Client(Running);

impl Client {
    fn new(sandbox: &Sandbox, era: &str, server: Option<&Server>) -> Self {
        let target = server.map_or(PROGRAM.to_owned(), |server| format!("http://{}/mcp", server.address));
        Self(Running::start(
            sandbox
                .program(tool("python/bin/python"))
                .arg(project().join("tests/e2e/mcp_client.py"))
                .args([era, &target]),
        ))
    }

    fn raw(&mut self, tool: &str, arguments: Value) -> Value {
        let process = &mut self.0.0;
        writeln!(process.stdin.as_mut().unwrap(), "{}", json!([tool, arguments])).unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("{}", std::io::read_to_string(process.stderr.take().unwrap()).unwrap()))
    }

    /// Calls a tool, and waits as its replies say until the job is over.
    fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let reply = Reply::new(&self.raw(tool, arguments));
        let next = reply.head["next"]["arguments"].clone();
        if !["queued", "running"].contains(&reply.head["status"].as_str().unwrap()) {
            return reply;
        }
        self.call(GET, next)
    }
}

#[test]
fn a_real_client_gets_what_the_command_line_prints_over_both_transports_in_both_eras() {
    for (era, over_http) in [("legacy", false), ("auto", false), ("legacy", true), ("auto", true)] {
        let sandbox = Sandbox::with_base();
        sandbox.stdout(&["library", "add", "base.mp4"]);
        let server = over_http.then(|| Server::start(&sandbox));
        let mut client = Client::new(&sandbox, era, server.as_ref());
        let url = if over_http { "base.mp4".into() } else { format!("file://{}", sandbox.path("base.mp4").display()) };
        let started = client.call(START, json!({"url": url}));
        assert_eq!(started.timeline, sandbox.stdout(&["analyze", "base.mp4", "--out", "out"]));
        assert!(started.timeline.contains("blue room") && started.images.is_empty());

        let got = client.call(GET, json!({"job_id": started.head["job_id"]}));
        assert!(got.timeline.starts_with(&started.timeline) && got.timeline.contains("If you cannot see the image"));
        assert_eq!((got.images, &got.head["next"]), (vec![sandbox.read("out/sheet-1.jpg")], &Value::Null));

        let again = client.call(START, json!({"url": started.head["video_id"], "question": "Which rooms?"}));
        assert_eq!(again.head["cache_status"], "hit");
        assert!(again.head["relevant"][0].as_str().unwrap().contains("blue room"), "{}", again.head);
    }
}

#[test]
fn the_tools_are_described_as_hosts_need_and_bad_arguments_say_what_is_wrong() {
    let sandbox = Sandbox::with_base();
    let mut client = Client::new(&sandbox, "auto", None);
    let tools = client.raw("tools/list", Value::Null)["tools"].as_array().unwrap().clone();
    assert_eq!(tools.len(), 2);
    for tool in tools {
        assert!(
            tool["title"].is_string()
                && tool["annotations"]["readOnlyHint"] == true
                && tool.get("outputSchema").is_none()
        );
        assert_eq!(tool["inputSchema"]["additionalProperties"], false);
        let properties = tool["inputSchema"]["properties"].as_object().unwrap();
        assert!(
            properties.values().all(|property| property["type"].is_string() && property["description"].is_string()),
            "{tool}"
        );
    }
    for (name, value) in [
        ("depth", json!("deepest")),
        ("max_frames", json!(3)),
        ("max_frames", json!("ten")),
        ("wait_seconds", json!(-1)),
        ("colour", json!(1)),
    ] {
        let reply = client.call(START, json!({"url": "base.mp4", name: value}));
        assert!(
            reply.code() == "invalid_argument" && reply.head["message"].as_str().unwrap().contains(name),
            "{}",
            reply.head
        );
    }
    assert_eq!(client.call(GET, json!({"job_id": "0123456789abcdef"})).code(), "not_found");
    assert_eq!(client.call(START, json!({"url": "missing.mp4"})).code(), "not_found");

    for frames in [4, 12] {
        let id = client.call(START, json!({"url": "base.mp4", "max_frames": frames})).head["video_id"].clone();
        assert_eq!(
            client
                .call(GET, json!({"video_id": id}))
                .timeline
                .lines()
                .find(|line| line.starts_with("Contact"))
                .unwrap()
                .matches('#')
                .count(),
            frames
        );
    }
}

#[test]
fn a_long_timeline_comes_in_pages_that_together_hold_every_line_once() {
    let sandbox = Sandbox::new();
    let line = |page: u32, row: u32| {
        format!(
            "Entry {page} row {row} says that the warehouse received another large delivery of timber before the winter"
        )
    };
    let rows = |page: u32| {
        (0..12).map(move |row| {
            text(
                f64::from(page),
                f64::from(page + 1),
                &line(page + 100, row + 10),
                &format!(r"{INK}\pos(60,{})\fs28", 90 + row * 45),
            )
        })
    };
    sandbox.scene("color=white:s=1280x720:r=5", 21.0, &Vec::from_iter((0..21).flat_map(rows)), "");
    let mut client = Client::new(&sandbox, "auto", None);
    let mut pages = vec![client.call(START, json!({"url": "scene.mp4"}))];
    while let Some(last) = pages.last().filter(|last| last.head["next_cursor"].is_string()) {
        pages.push(client.call(GET, last.head["next"]["arguments"].clone()));
    }
    let entries =
        |text: &str| Vec::from_iter(text.lines().filter(|line| line.contains("warehouse")).map(str::to_owned));
    let paged: Vec<String> = pages.iter().flat_map(|page| entries(&page.timeline)).collect();
    assert_eq!((pages.len(), paged.len()), (2, 21 * 12));
    assert_eq!(paged, entries(&sandbox.stdout(&["analyze", "scene.mp4"])));
}

#[test]
fn callers_over_http_reach_only_the_library() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [("shelf/films/a.mp4", 1), ("shelf-private/b.mp4", 2), ("c.mp4", 3), ("d.mp4", 4)] {
        sandbox.write(name, "");
        sandbox.ffmpeg(&format!("-f lavfi -i color=s=64x64:d={seconds} {X264} {name}"));
    }
    symlink(sandbox.path("shelf-private/b.mp4"), sandbox.path("shelf/link.mp4")).unwrap();
    symlink(sandbox.path("shelf-private"), sandbox.path("shelf/way-out")).unwrap();
    let server = Server::start(&sandbox);
    let start = |url: &str| server.post(START, &json!({"url": url, "wait_seconds": 0}));
    let full = |name: &str| sandbox.path(name).display().to_string();
    assert_eq!(start(&full("shelf/films/a.mp4")).code(), "not_in_library");

    sandbox.stdout(&["library", "add", "shelf"]);
    for url in [full("shelf/films/a.mp4"), "films/a.mp4".into()] {
        assert_eq!(start(&url).code(), "none", "{url}");
    }
    let private = full("shelf-private/b.mp4");
    let refusal = start(&full("nothing-here.mp4")).head["message"].clone();
    for url in [
        &private,
        &format!("file://{private}"),
        "../shelf-private/b.mp4",
        "link.mp4",
        "way-out/b.mp4",
        "c.mp4",
        "../evidence.redb",
    ] {
        assert_eq!((start(url).code(), &start(url).head["message"]), ("not_in_library", &refusal), "{url}");
    }

    // What the owner analysed can be asked for, but not whatever is later put in its place.
    let id = sandbox.analyze("c.mp4").video_id.0;
    assert_eq!(start(&full("c.mp4")).head["video_id"], id.as_str());
    sandbox.write("c.mp4", sandbox.read("d.mp4"));
    assert_eq!(start(&full("c.mp4")).head["video_id"], id.as_str());
    assert_eq!(server.post(START, &json!({"url": id, "depth": "deep"})).code(), "source_unavailable");
    assert_eq!(server.post(START, &json!({"url": id, "force_refresh": true})).code(), "source_unavailable");
    assert_eq!(server.post(GET, &json!({"job_id": id})).head["status"], "completed");
}

#[test]
fn adding_files_to_the_library_overwrites_nothing_and_copies_nothing_twice() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [("a/clip.mp4", 1), ("b/clip.mp4", 2)] {
        sandbox.write(name, "");
        sandbox.ffmpeg(&format!("-f lavfi -i color=s=64x64:d={seconds} {X264} {name}"));
    }
    for (name, stored) in [
        ("a/clip.mp4", "clip.mp4"),
        ("b/clip.mp4", "clip (2).mp4"),
        ("b/clip.mp4", "clip (2).mp4"),
        ("a/clip.mp4", "clip.mp4"),
    ] {
        assert_eq!(sandbox.stdout(&["library", "add", name]), format!("In the library: {stored:?}\n"));
        assert_eq!(sandbox.read(format!("data/library/{stored}")), sandbox.read(name));
    }
    sandbox.write("notes.txt", "not a video");
    assert_eq!(failure_code(&mut sandbox.command(&["library", "add", "notes.txt"])), "not_media");
    assert_eq!(std::fs::read_dir(sandbox.path("data/library")).unwrap().count(), 2);
}

#[test]
fn the_server_reports_its_health_and_refuses_other_sites() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox);
    assert_eq!((server.http("GET /healthz", "", "").0, server.http("GET /readyz", "", "").0), (200, 200));
    let list = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;
    for (headers, status) in [("", 200), ("Host: other.invalid\r\n", 403), ("Origin: http://other.invalid\r\n", 403)] {
        assert_eq!(server.http("POST /mcp", headers, list).0, status, "{headers}");
    }
    let port = server.address.rsplit(':').next().unwrap();
    assert_eq!(failure_code(sandbox.command(&["serve"]).env("VIDEO_EVIDENCE_PORT", port)), "invalid_setting");
}
