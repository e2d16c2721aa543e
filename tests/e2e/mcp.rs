//! The tools through a real MCP client, and which files each way in can reach.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::client::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn a_real_client_can_use_every_tool_over_both_transports_in_both_eras() {
    for (era, over_http) in ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]) {
        let sandbox = Sandbox::with_base();
        sandbox.stdout(&["library", "add", "base.mp4"]);
        let server = over_http.then(|| Server::start(&sandbox));
        let mut client = Client::new(&sandbox, era, server.as_ref());
        let url = if over_http { "base.mp4".into() } else { format!("file://{}", sandbox.path("base.mp4").display()) };
        let started = client.call(START, json!({"url": url}));
        assert_eq!(
            started.text,
            sandbox.stdout(&["analyze", started.head["video_id"].as_str().unwrap(), "--out", "out"])
        );
        assert!(started.text.contains("blue room") && started.images.is_empty());

        let got = client.call(GET, json!({"job_id": started.head["job_id"]}));
        assert!(got.text.starts_with(&started.text) && got.text.contains("If you cannot see the image"));
        assert_eq!((got.images, &got.head["next"]), (vec![sandbox.read("out/sheet-1.jpg")], &Value::Null));

        let again = client.call(START, json!({"url": started.head["video_id"], "question": "Which rooms?"}));
        assert_eq!(again.head["cache_status"], "hit");
        assert!(again.head["relevant"][0].as_str().unwrap().contains("blue room"), "{}", again.head);

        assert_eq!(client.open(&url).head["video_id"], started.head["video_id"]);
        assert!(
            client
                .call("workspace", json!({"action": "list"}))
                .each("videos", "id")
                .contains(&started.head["video_id"])
        );
        let window =
            client.call(WINDOW, json!({"job_id": started.head["job_id"], "start_seconds": 0, "end_seconds": 5}));
        assert!(window.row("blue room").contains(" said ") && window.picture().width() > 640);
        assert_eq!(client.call("video", json!({"time": 2, "quantity": 1})).picture().dimensions(), (640, 360));
        assert_eq!(client.call("audio", json!({"view": "level"})).picture().dimensions(), (1024, 1024));
        assert!(
            client.call("subtitles", json!({"mode": "stt"})).each("segments", "text")[0]
                .as_str()
                .unwrap()
                .contains("blue room")
        );
        assert_eq!(
            client.call(SEARCH, json!({"query": "Blue Room"})).each("results", "video_id"),
            [started.head["video_id"].clone()]
        );
    }
}

#[test]
fn the_tools_are_described_as_hosts_need_and_bad_arguments_say_what_is_wrong() {
    let sandbox = Sandbox::with_base();
    let mut client = sandbox.client();
    let listed = client.raw("tools/list", Value::Null);
    let (tools, tokens) = (listed["tools"].as_array().unwrap().clone(), client.tokens(&listed.to_string()));
    println!("The tools and instructions take {tokens} tokens.");
    assert!(tokens < 4000);
    // Hosts cache these, so an argument may be added but never taken away.
    let signature = |tool: &Value| {
        let names = tool["inputSchema"]["properties"].as_object().unwrap().keys().map(String::as_str);
        format!(
            "{} {}: {}",
            tool["name"].as_str().unwrap(),
            tool["inputSchema"]["required"],
            Vec::from_iter(names).join(" ")
        )
    };
    assert_eq!(
        Vec::from_iter(tools.iter().map(signature)),
        [
            "audio null: video_id time seconds view sound_track",
            "get_video_analysis null: job_id include_contact_sheets cursor question depth wait_seconds",
            "get_video_window [\"start_seconds\",\"end_seconds\"]: analysis_id start_seconds end_seconds question include_frames include_transcript cursor wait_seconds",
            "search_library [\"query\"]: query video_id max_results",
            "search_videos [\"query\"]: query platforms max_results sort published_after published_before language",
            "start_video_analysis null: url file question depth transcript_languages recognition sound_track max_frames force_refresh wait_seconds",
            "subtitles null: video_id time seconds mode band language recognition sound_track cursor wait_seconds",
            "video null: video_id time seconds quantity pick crop quality",
            "workspace null: action source quality cookies cursor code",
        ]
    );
    let file = &tools[5]["inputSchema"]["properties"]["file"];
    assert_eq!(
        (&tools[5]["_meta"]["openai/fileParams"], &file["required"]),
        (&json!(["file"]), &json!(["download_url", "file_id"]))
    );
    let string = json!({"type": "string"});
    assert_eq!(
        file["properties"],
        json!({"download_url": string, "file_id": string, "mime_type": string, "file_name": string})
    );
    for tool in tools {
        assert_eq!(tool["annotations"]["openWorldHint"], tool["name"] != SEARCH);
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
    assert!(client.call("video", json!({})).head["message"].as_str().unwrap().contains("send the video_id"));
    client.open("base.mp4");
    let start = |name: &str, value: Value| (START, json!({"url": "base.mp4", name: value}));
    let window = |start: f64, end: f64| (WINDOW, json!({"start_seconds": start, "end_seconds": end}));
    for ((tool, arguments), advice) in [
        (start("depth", json!("deepest")), "quick, standard, deep"),
        (start("max_frames", json!(3)), "from 4 to 48"),
        (start("max_frames", json!("ten")), "max_frames"),
        (start("wait_seconds", json!(-1)), "from 0 to 40"),
        (start("colour", json!(1)), "expected one of `url`"),
        (start("sound_track", json!(2)), "from 1 to 1"),
        (window(5.0, 5.0), "later than"),
        (window(12.0, 20.0), "ends at 12 s"),
        (("workspace", json!({})), "source"),
        (("workspace", json!({"action": "delete"})), "open, list"),
        (("video", json!({"time": 1e300})), "earlier time"),
        (("video", json!({"seconds": 0})), "seconds must be"),
        (("video", json!({"crop": "100x100"})), "WIDTHxHEIGHT+X+Y"),
        (("video", json!({"crop": "100x100+600+0"})), "640x360+0+0"),
        (("video", json!({"quality": "best"})), "low, medium, high, max"),
        (("audio", json!({"view": "pitch"})), "spectrogram"),
        (("audio", json!({"time": 12})), "earlier time"),
        (("subtitles", json!({"band": "0.9,0.1"})), "0.8,1"),
        (("subtitles", json!({"mode": "stt", "language": "English"})), "such as en"),
        (("subtitles", json!({"cursor": "next"})), "next_cursor"),
        ((SEARCH, json!({"query": "?!"})), "at least one word"),
        ((SEARCH, json!({"query": "a ".repeat(300)})), "at most 500"),
        ((SEARCH, json!({"query": "a", "max_results": 0})), "from 1 to 50"),
    ] {
        let reply = client.call(tool, arguments);
        assert!(
            reply.code() == "invalid_argument" && reply.head["message"].as_str().unwrap().contains(advice),
            "{}",
            reply.head
        );
    }
    assert_eq!(client.call(GET, json!({})).head["next"]["tool"], START);
    assert_eq!(client.call(GET, json!({"job_id": "0123456789abcdef"})).code(), "not_found");
    assert_eq!(client.call(START, json!({"url": "missing.mp4"})).code(), "not_found");

    for frames in [4, 12] {
        let id = client.call(START, json!({"url": "base.mp4", "max_frames": frames})).head["video_id"].clone();
        assert_eq!(
            client
                .call(GET, json!({"video_id": id}))
                .text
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
    let mut client = sandbox.client();
    let pages = client.pages(START, json!({"url": "scene.mp4"}));
    let entries =
        |text: &str| Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once("Entry")?.1.to_owned())));
    let paged: Vec<String> = pages.iter().flat_map(|page| entries(&page.text)).collect();
    assert_eq!((pages.len(), paged.len()), (2, 21 * 12));
    assert_eq!(paged, entries(&sandbox.stdout(&["analyze", "scene.mp4"])));
    let windows = client.pages(WINDOW, json!({"start_seconds": 0, "end_seconds": 21}));
    assert_eq!((windows.len(), Vec::from_iter(windows.iter().flat_map(|page| entries(&page.text)))), (2, paged));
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

#[test]
fn a_caller_gets_what_is_ready_by_its_deadline_and_hears_of_progress_while_it_waits() {
    for (era, over_http) in [(ERAS[0], true), (ERAS[1], true), (ERAS[1], false)] {
        let sandbox = Sandbox::with_base();
        sandbox.ffmpeg("-stream_loop 14 -i base.mp4 -c copy long.mp4");
        sandbox.stdout(&["library", "add", "long.mp4"]);
        let server = over_http.then(|| Server::start(&sandbox));
        let mut client = Client::new(&sandbox, era, server.as_ref());
        let early = client.once(START, json!({"url": "long.mp4", "wait_seconds": 0}));
        assert!(early.head["status"] != "completed" && early.row("Covered").contains("not done yet"), "{}", early.head);
        let waited = client.once(GET, json!({"wait_seconds": 40, "include_contact_sheets": false}));
        assert!(!waited.progress.is_empty() && waited.progress.is_sorted_by(|a, b| a < b), "{:?}", waited.progress);
    }
}

#[test]
fn each_way_in_has_its_own_last_video() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [("a.mp4", 1), ("b.mp4", 2)] {
        sandbox.ffmpeg(&format!("-f lavfi -i color=s=64x64:d={seconds} {X264} {name}"));
    }
    let (server, mut first, mut second) = (Server::start(&sandbox), sandbox.client(), sandbox.client());
    first.open("a.mp4");
    second.open("b.mp4");
    assert_eq!(
        [&mut first, &mut second].map(|client| client.call("video", json!({})).head["title"].clone()),
        ["a", "b"]
    );
    assert_eq!(server.post("video", &json!({})).code(), "invalid_argument");
}

#[test]
fn callers_over_http_learn_nothing_of_a_video_that_the_owner_only_opened_or_took_out_of_the_library() {
    let sandbox = Sandbox::new();
    sandbox.captioned("private", &["A secret recipe"]);
    sandbox.captioned("shelf/lent", &["A secret handshake"]);
    sandbox.stdout(&["library", "add", "shelf"]);
    let (server, mut owner) = (Server::start(&sandbox), sandbox.client());
    let private = owner.open("private.mp4").head["video_id"].clone();
    owner.call("subtitles", json!({"mode": "stt"}));
    let lent = server.post(START, &json!({"url": "lent.mp4"})).head["video_id"].clone();
    let known = || {
        let found = server.post(SEARCH, &json!({"query": "secret"}));
        assert_eq!(found.head["not_fully_read_count"], 0);
        let listed = server.post("workspace", &json!({"action": "list"})).each("videos", "id");
        assert_eq!(found.each("results", "video_id"), listed);
        for id in [&private, &lent] {
            let codes =
                [server.post("video", &json!({"video_id": id})), server.post("workspace", &json!({"source": id}))]
                    .map(|reply| reply.code().to_owned());
            assert_eq!(codes, if listed.contains(id) { ["none"; 2] } else { ["not_found", "not_in_library"] });
        }
        listed
    };
    ["mp4", "srt"]
        .iter()
        .for_each(|ending| sandbox.write(format!("copy.{ending}"), sandbox.read(format!("shelf/lent.{ending}"))));
    owner.open("copy.mp4");
    assert_eq!(known(), std::slice::from_ref(&lent));
    assert_eq!(server.post(START, &json!({"url": sandbox.path("private.mp4")})).code(), "not_in_library");
    sandbox.write("data/settings.toml", "");
    assert!(known().is_empty() && owner.call(SEARCH, json!({"query": "secret"})).each("results", "text").len() == 2);
    sandbox.analyze("private.mp4");
    assert_eq!(known(), std::slice::from_ref(&private));
}
