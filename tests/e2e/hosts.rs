//! Other people's programs as clients: the Inspector, the conformance suite, Codex and Claude Code.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::client::*;
use crate::scene::*;
use crate::support::*;

const WORDS: &str = "Invoice 4417 is overdue";

/// A video with [`WORDS`] on it, in the library, and its id.
fn sandbox() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let id = sandbox.watch(PAGE, 2.0, &[text(0.0, 2.0, WORDS, &format!(r"{INK}\pos(100,300)"))]).video_id.0;
    (sandbox, id)
}

#[test]
fn the_inspector_finds_nothing_wrong_in_either_era() {
    let (sandbox, id) = sandbox();
    let server = Server::start(&sandbox);
    for era in ["legacy", "modern"] {
        let inspect = |arguments: &[&str]| {
            let output = sandbox
                .node("mcp-inspector")
                .args(["--cli", &server.url(), "--protocol-era", era])
                .args(arguments)
                .output()
                .unwrap();
            let complaints = String::from_utf8_lossy(&output.stderr).to_lowercase();
            assert!(!complaints.contains("warning") && !complaints.contains("error"), "{complaints}");
            succeeded(output)
        };
        assert!(inspect(&["--method", "tools/list", "--strict"]).contains("search_library"));
        let call = [
            "--method",
            "tools/call",
            "--tool-name",
            "video",
            "--tool-arg",
            &format!("video_id={id}"),
            "--tool-arg",
            "quantity=1",
        ];
        let reply = inspect(&call);
        assert!(reply.contains(WORDS) && reply.contains("image/jpeg"), "{reply}");
    }
}

#[test]
fn the_conformance_scenarios_pass_but_for_checks_that_need_fixture_tools_prompts_or_resources() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox);
    for (version, scenario, most_failed) in [
        ("2025-11-25", "server-initialize", 0),
        ("2025-11-25", "ping", 0),
        ("2025-11-25", "tools-list", 0),
        ("2026-07-28", "tools-list", 0),
        ("2026-07-28", "http-header-validation", 0),
        ("2026-07-28", "dns-rebinding-protection", 0),
        ("2026-07-28", "server-stateless", 4),
        ("2026-07-28", "caching", 3),
    ] {
        let arguments = ["server", "--url", &server.url(), "--scenario", scenario, "--spec-version", version];
        let report = String::from_utf8(sandbox.node("conformance").args(arguments).output().unwrap().stdout).unwrap();
        let score =
            report.split("Passed: ").nth(1).and_then(|rest| rest.split_once(',')?.0.split_once('/')).expect(&report);
        let (passed, all): (u32, u32) = (score.0.parse().unwrap(), score.1.parse().unwrap());
        println!("{scenario} {version}: {passed} of {all}");
        assert!(passed > 0 && all - passed <= most_failed, "{report}");
    }
}

/// A model that asks to see the video's first frame.
struct Model {
    process: Running,
    address: String,
    requests: Option<std::thread::JoinHandle<Vec<String>>>,
}

impl Model {
    fn start(sandbox: &Sandbox, id: &str) -> Self {
        // The plugin starts `video-evidence` from the path, and a host may pass none of our variables on.
        let settings = format!(
            "VIDEO_EVIDENCE_DATA={:?} VIDEO_EVIDENCE_MODELS={:?} VIDEO_EVIDENCE_FETCH_BETTER_MODELS=false",
            sandbox.path("data"),
            sandbox.models
        );
        sandbox.write("bin/video-evidence", format!("#!/bin/sh\n{settings} exec {PROGRAM:?} \"$@\"\n"));
        std::fs::set_permissions(sandbox.path("bin/video-evidence"), PermissionsExt::from_mode(0o755)).unwrap();
        let arguments = json!({"video_id": id, "quantity": 1}).to_string();
        let mut process =
            Running::start(sandbox.node("node").arg(tool("clients/model.js")).args(["video", &arguments]));
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        Self { process, address: lines.next().unwrap(), requests: Some(std::thread::spawn(|| lines.collect())) }
    }

    /// Whatever else the host would call goes to the model as a proxy, and no further.
    fn host(&self, sandbox: &Sandbox, program: &str) -> Command {
        let mut command = sandbox.node(program);
        command.stdin(Stdio::null()).envs([
            ("HTTPS_PROXY", &*self.address),
            ("HTTP_PROXY", &self.address),
            ("NO_PROXY", "127.0.0.1"),
        ]);
        command
    }

    /// Checks that it was told of the skill, and returns the content of the tool's result as the host passed it on.
    fn result(mut self, kind: &str, field: &str) -> Vec<Value> {
        fn find<'a>(value: &'a Value, kind: &str) -> Option<&'a Value> {
            let children = value
                .as_array()
                .into_iter()
                .flatten()
                .chain(value.as_object().into_iter().flat_map(|object| object.values()));
            Some(value)
                .filter(|value| value["type"] == kind)
                .or_else(|| children.filter_map(|child| find(child, kind)).next())
        }
        self.process.0.kill().unwrap();
        let requests = self.requests.take().unwrap().join().unwrap();
        assert!(requests.iter().any(|request| request.contains("watch-video")));
        let found = requests.iter().find_map(|request| find(&serde_json::from_str(request).unwrap(), kind).cloned());
        found.expect("the tool was called")[field].as_array().unwrap().clone()
    }
}

fn has_words(blocks: &[Value]) -> bool {
    blocks.iter().any(|block| block["text"].as_str().is_some_and(|text| text.contains(WORDS)))
}

#[test]
fn codex_installs_the_plugin_and_passes_on_the_text_and_the_picture() {
    let (sandbox, id) = sandbox();
    let model = Model::start(&sandbox, &id);
    let provider = format!(
        "[model_providers.mock]\nname = \"mock\"\nbase_url = \"{}/v1\"\nwire_api = \"responses\"\n",
        model.address
    );
    sandbox.write(
        "home/.codex/config.toml",
        format!(
            "model_provider = \"mock\"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n{provider}"
        ),
    );
    let codex = |arguments: &[&str]| succeeded(model.host(&sandbox, "codex").args(arguments).output().unwrap());
    codex(&["plugin", "marketplace", "add", project().to_str().unwrap()]);
    codex(&["plugin", "add", "video-evidence@video-evidence"]);
    codex(&["exec", "--skip-git-repo-check", "Look at the video."]);
    let blocks = model.result("custom_tool_call_output", "output");
    assert!(has_words(&blocks), "{blocks:?}");
    assert!(
        blocks.iter().any(|block| block["type"] == "input_image"
            && block["image_url"].as_str().unwrap().starts_with("data:image/jpeg"))
    );
}

#[test]
fn claude_code_installs_the_plugin_and_passes_on_the_text_and_the_picture() {
    let (sandbox, id) = sandbox();
    let model = Model::start(&sandbox, &id);
    let settings = [
        ("ANTHROPIC_BASE_URL", &*model.address),
        ("ANTHROPIC_API_KEY", "none"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ENABLE_TOOL_SEARCH", "false"),
    ];
    let claude =
        |arguments: &[&str]| succeeded(model.host(&sandbox, "claude").envs(settings).args(arguments).output().unwrap());
    for folder in [project(), project().join("plugins/video-evidence")] {
        claude(&["plugin", "validate", folder.to_str().unwrap()]);
    }
    claude(&["plugin", "marketplace", "add", project().to_str().unwrap()]);
    claude(&["plugin", "install", "video-evidence@video-evidence"]);
    claude(&["-p", "Look at the video.", "--allowedTools", "mcp__plugin_video-evidence_video__video"]);
    let blocks = model.result("tool_result", "content");
    assert!(has_words(&blocks), "{blocks:?}");
    assert!(blocks.iter().any(|block| block["type"] == "image" && block["source"]["media_type"] == "image/jpeg"));
}

#[test]
fn the_skill_names_every_tool_and_the_evals_name_no_other() {
    let read = |path: &str| std::fs::read_to_string(project().join("plugins").join(path)).unwrap();
    let (skill, evals) = (
        read("video-evidence/skills/watch-video/SKILL.md"),
        serde_json::from_str::<Value>(&read("evals.json")).unwrap(),
    );
    let listed = Sandbox::new().client().raw("tools/list", Value::Null);
    let names = Vec::from_iter(listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]));
    assert!(names.iter().all(|name| skill.contains(&format!("`{}`", name.as_str().unwrap()))));
    let cases = evals["cases"].as_array().unwrap();
    assert!(
        cases.len() == 8
            && cases.iter().flat_map(|case| case["tools"].as_array().unwrap()).all(|name| names.contains(&name))
    );
}
