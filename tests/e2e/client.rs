//! A server, and the official TypeScript client to call it with.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use base64::Engine;
use image::RgbImage;
use serde_json::{Value, json};

use crate::support::*;

pub const START: &str = "start_video_analysis";
pub const GET: &str = "get_video_analysis";
pub const WINDOW: &str = "get_video_window";
pub const SEARCH: &str = "search_library";
pub const ERAS: [&str; 2] = ["legacy", "2026-07-28"];

pub struct Reply {
    pub head: Value,
    pub text: String,
    pub images: Vec<Vec<u8>>,
    /// The percentages of the progress notifications that came before it.
    pub progress: Vec<f64>,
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
        let reports = result["progress"].as_array().into_iter().flatten();
        let progress = reports.map(|report| report["progress"].as_f64().unwrap()).collect();
        Self { progress, head, text: texts[1..].concat(), images: blocks[texts.len()..].iter().map(image).collect() }
    }

    pub fn picture(&self) -> RgbImage {
        assert!(self.images.len() == 1 && self.text.contains("If you cannot see the image"), "{}", self.head);
        image::load_from_memory(&self.images[0]).unwrap().into_rgb8()
    }

    /// One field of each item of a list.
    #[track_caller]
    pub fn each(&self, list: &str, field: &str) -> Vec<Value> {
        self.head[list]
            .as_array()
            .unwrap_or_else(|| panic!("{}", self.head))
            .iter()
            .map(|item| item[field].clone())
            .collect()
    }

    /// The one row of the text that holds these words.
    #[track_caller]
    pub fn row(&self, words: &str) -> &str {
        let rows = Vec::from_iter(self.text.lines().filter(|row| row.contains(words)));
        assert_eq!(rows.len(), 1, "{words:?} in {}{}", self.head, self.text);
        rows[0]
    }

    pub fn note(&self) -> &str {
        self.head["note"].as_str().unwrap_or_default()
    }

    pub fn code(&self) -> &str {
        self.head["error_code"].as_str().unwrap_or("none")
    }
}

pub struct Server {
    pub process: Running,
    pub address: String,
}

impl Server {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut process = Running::start(sandbox.command(&["serve"]).env("VIDEO_EVIDENCE_PORT", "0"));
        let mut line = String::new();
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { process, address: line.split('/').nth(2).unwrap_or_else(|| panic!("{line}")).to_owned() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub fn http(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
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

impl Sandbox {
    /// Node, or one of the clients that run on it, with a home folder of its own and nothing else of ours.
    pub fn node(&self, program: &str) -> Command {
        self.write("home/.keep", "");
        let path = std::env::join_paths([
            tool("node/bin"),
            tool("clients/node_modules/.bin"),
            self.path("bin"),
            "/usr/bin".into(),
            "/bin".into(),
        ]);
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.current_dir(self.path("")).env("PATH", path.unwrap()).env("HOME", self.path("home"));
        command.env("VIDEO_EVIDENCE_DATA", self.path("data")).env("VIDEO_EVIDENCE_MODELS", &self.models);
        command.env("VIDEO_EVIDENCE_FETCH_BETTER_MODELS", "false");
        command
    }

    /// Over stdio.
    pub fn client(&self) -> Client {
        Client::new(self, ERAS[1], None)
    }
}

pub struct Client(Running);

/// Lets it end its stdio server, which would otherwise go on holding the data folder for a moment.
impl Drop for Client {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.0.wait().unwrap();
        }
    }
}

impl Client {
    pub fn new(sandbox: &Sandbox, era: &str, server: Option<&Server>) -> Self {
        let target = server.map_or(PROGRAM.to_owned(), Server::url);
        Self(Running::start(sandbox.node("node").arg(tool("clients/client.js")).args([era, &target])))
    }

    pub fn raw(&mut self, tool: &str, arguments: Value) -> Value {
        let process = &mut self.0.0;
        writeln!(process.stdin.as_mut().unwrap(), "{}", json!([tool, arguments])).unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("{}", std::io::read_to_string(process.stderr.take().unwrap()).unwrap()))
    }

    /// As OpenAI's models count them.
    pub fn tokens(&mut self, text: &str) -> u64 {
        self.raw("tokens", json!(text))["tokens"].as_u64().unwrap()
    }

    pub fn once(&mut self, tool: &str, arguments: Value) -> Reply {
        Reply::new(&self.raw(tool, arguments))
    }

    /// Calls a tool, and waits as its replies say until the work is over.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let reply = self.once(tool, arguments);
        if ["queued", "running"].contains(&reply.head["status"].as_str().unwrap()) {
            self.follow(&reply)
        } else {
            reply
        }
    }

    pub fn follow(&mut self, reply: &Reply) -> Reply {
        self.call(reply.head["next"]["tool"].as_str().unwrap(), reply.head["next"]["arguments"].clone())
    }

    pub fn pages(&mut self, tool: &str, arguments: Value) -> Vec<Reply> {
        let mut pages = vec![self.call(tool, arguments)];
        while let Some(last) = pages.last().filter(|last| last.head["next_cursor"].is_string()) {
            pages.push(self.follow(last));
        }
        pages
    }

    #[track_caller]
    pub fn open(&mut self, source: &str) -> Reply {
        let reply = self.call("workspace", json!({"source": source}));
        assert_eq!(reply.code(), "none", "{}", reply.head);
        reply
    }
}

#[track_caller]
pub fn assert_about(value: &Value, expected: f64, slack: f64) {
    assert!(
        value.as_f64().is_some_and(|value| (value - expected).abs() <= slack),
        "{value} is not within {slack} of {expected}"
    );
}
