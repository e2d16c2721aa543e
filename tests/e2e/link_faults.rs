//! Links that are refused, and sites that misbehave.

use std::collections::HashSet;

use evidence::speech::SpeechSource;
use serde_json::json;

use crate::client::*;
use crate::platforms::*;
use crate::support::*;

fn frame(server: &Server, seconds: f64) -> Reply {
    server.post("video", &json!({"time": seconds, "quantity": 1}))
}

fn open(server: &Server, link: &str) -> Reply {
    server.post("workspace", &json!({"source": link}))
}

#[test]
fn each_refusal_has_its_own_code_and_sentence_and_no_gate_is_passed() {
    let sites = Platforms::start();
    let cases = [
        (youtube("mockPrivate"), "private"),
        (youtube("mockAgeGate"), "age_restricted"),
        (youtube("mockMembers"), "members_only"),
        (youtube("mockPaid000"), "paid"),
        (youtube("mockPaidTrl"), "paid"),
        (youtube("mockGeo0000"), "geo_blocked"),
        (youtube("mockBotChk0"), "bot_check"),
        (youtube("mockRemoved"), "removed"),
        (youtube("mockRateLim"), "rate_limited"),
        (youtube("mockSoon000"), "live"),
        (youtube("mockLive000"), "live"),
        (youtube("nosuchvideo"), "unavailable"),
        (bilibili("BV1mockPrevw"), "members_only"),
        (bilibili("BV1mockPaid1"), "members_only"),
        (bilibili("BV1mockLogin"), "login_required"),
        (bilibili("BV1mockGone1"), "unavailable"),
        (bilibili("BV1mockRisk1"), "rate_limited"),
        (bilibili("BV1mockBot11"), "bot_check"),
        (bilibili("BV1mockDeny1"), "bot_check"),
        (bilibili("BV1mockShow1"), "unsupported_video"),
        (bilibili("BV1mockParts?p=3"), "invalid_url"),
        ("https://b23.tv/mockLiv".into(), "unsupported_url"),
        ("https://b23.tv/mockOut".into(), "unsupported_platform"),
        ("https://b23.tv/mockRep".into(), "invalid_url"),
        ("https://b23.tv/expired".into(), "unavailable"),
    ];
    let mut sentences = HashSet::new();
    for (link, code) in &cases {
        let output = sites.command(&["analyze", "--json", link]).output().unwrap();
        let error = &serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["error"];
        assert_eq!((&error["code"], output.status.code()), (&json!(code), Some(1)), "{link}: {error}");
        assert!(!["cookie", "VPN", "ERROR"].iter().any(|word| error.to_string().contains(word)), "{error}");
        sentences.insert(error["message"].to_string());
    }
    assert!(sentences.len() >= 18, "{sentences:?}");
    assert!(sites.requests("").iter().all(|request| request["client"] != "WEB_EMBEDDED_PLAYER"));
    assert_eq!((sites.count("media_requests"), sites.count("refused_hosts")), (0, 0));
    assert_eq!(failure_code(&mut sites.command(&["analyze", &youtube("mockShort00")])), "paid");
    assert_eq!(sites.client().call("workspace", json!({"action": "list"})).head["video_count"], 0);
}

#[test]
fn a_refusal_is_remembered_and_a_site_that_blocks_is_left_alone() {
    let sites = Platforms::start();
    let server = Server::start(&sites);
    assert_eq!(open(&server, &youtube("mockPrivate")).code(), "private");
    sites.set("api_429=-1");
    assert_eq!((open(&server, &youtube("mockPrivate")).code(), sites.count("requests")), ("private", 0));
    for _ in 0..3 {
        assert_eq!(open(&server, &youtube("mockVideo01")).code(), "rate_limited");
    }
    sites.set("");
    let paused = open(&server, &youtube("mockVideo02"));
    assert!(
        paused.code() == "rate_limited" && paused.head["message"].to_string().contains("left alone"),
        "{}",
        paused.head
    );
    assert_eq!(sites.count("requests"), 0);
    assert_eq!(open(&server, &bilibili("BV1mockVid11")).code(), "none");
}

#[test]
fn passing_faults_in_the_streams_change_nothing_in_the_result() {
    let sites = Platforms::start();
    let server = Server::start(&sites);
    open(&server, &youtube("mockVideo01"));
    let times = (1..).map(|number| f64::from(number) * 10.0 + 2.0);
    let switches = [
        "media_cut=3",
        "media_stall=1",
        "media_403=1",
        "media_429=2",
        "media_redirect=2",
        "media_ignore_range=2",
        "delay_ms=200",
    ];
    let mut frames = Vec::new();
    for (switch, at) in switches.into_iter().zip(times) {
        sites.set(switch);
        let reply = frame(&server, at);
        assert_eq!(
            (reply.code(), &reply.head["t"], &reply.head["warnings"]),
            ("none", &json!(at), &json!([])),
            "{switch}"
        );
        sites.assert_all_fired();
        assert_eq!(sites.requests("/watch").len(), usize::from(switch == "media_403=1"), "{switch}");
        if switch.contains("cut") {
            let starts = sites.requests("googlevideo").into_iter().map(|request| request["range"].to_string());
            assert_eq!(HashSet::<String>::from_iter(starts).len() as u64, sites.count("media_requests"), "resumed");
        }
        frames.push((at, reply.images));
    }
    sites.set("");
    open(&server, &youtube("mockTrailer"));
    for (at, image) in frames {
        assert!(frame(&server, at).images == image, "{at}");
    }
}

#[test]
fn addresses_that_expire_are_renewed_and_a_failing_host_is_left_for_its_backup() {
    let sites = Platforms::start();
    let server = Server::start(&sites);
    open(&server, &bilibili("BV1mockVid11"));
    sites.set("media_403=1");
    assert_eq!(frame(&server, 12.0).code(), "none");
    assert!(!sites.requests("mirrorali").is_empty() && sites.requests("playurl").is_empty());
    sites.set("url_seconds=3");
    sites.control("POST /expire");
    assert_eq!((frame(&server, 32.0).code(), sites.requests("playurl").len()), ("none", 1));
    std::thread::sleep(std::time::Duration::from_secs(3));
    sites.set("");
    assert_eq!(frame(&server, 52.0).code(), "none");
    assert!(!sites.requests("")[0]["path"].to_string().contains(".m4s"), "renewed before it was tried");

    // Bytes of the new file are never mixed with those of the old.
    sites.set("reencoded=1");
    let replaced = frame(&server, 72.0);
    assert_eq!((replaced.code(), &replaced.head["warnings"], &replaced.head["t"]), ("none", &json!([]), &json!(72.0)));
    assert_eq!(replaced.picture().height(), 360);
}

#[test]
fn a_lasting_fault_fails_the_job_by_name_and_it_carries_on_later_from_the_bytes_it_has() {
    let sites = Platforms::start();
    let link = youtube("mockVideo01");
    sites.analyze_with(&link, &["--depth", "quick"]);
    for (switch, code) in
        [("media_403=-1", "unavailable"), ("media_ignore_range=-1", "network"), ("media_429=-1", "rate_limited")]
    {
        sites.set(switch);
        assert_eq!(failure_code(&mut sites.command(&["analyze", &link])), code, "{switch}");
        assert!(sites.count("requests") < 60, "{}", sites.control("GET /stats"));
    }
    sites.set("rate=1000000");
    let record = sites.analyze(&link);
    assert_eq!((record.screen_text.len(), warnings(&record)), (12, vec![]));
    assert!(sites.count("media_bytes") < sites.stream_bytes("720p.mp4") * 19 / 20);
}

#[test]
fn captions_that_cannot_be_fetched_are_not_taken_for_none() {
    let sites = Platforms::start();
    let quick = |id| sites.analyze_with(youtube(id), &["--depth", "quick"]);
    sites.set("empty_captions=-1");
    let record = quick("mockVideo01");
    assert_sentence_at(&record, 2.0);
    assert!(
        record.speech[0].source == SpeechSource::Asr && record.warnings[0].message.contains("could not be fetched")
    );
    sites.set("");
    assert_eq!(quick("mockVideo01").speech[0].source, SpeechSource::Captions);
    sites.set("empty_captions=1&api_429=1");
    assert_eq!(quick("mockTrailer").speech[0].source, SpeechSource::AutoCaptions);
    sites.assert_all_fired();
}

#[test]
fn a_way_out_that_does_not_work_is_named() {
    let sites = Platforms::start();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let message = |settings: String| {
        sites.write("data/settings.toml", settings);
        String::from_utf8(sites.command(&["analyze", &youtube("mockVideo01")]).output().unwrap().stderr).unwrap()
    };
    let dead = message(format!("site_proxy = 'http://me:secret@{closed}'"));
    assert!(dead.contains(&format!("The proxy http://{closed} did not connect")) && !dead.contains("secret"), "{dead}");
    let untrusted = message(format!("site_proxy = {:?}", sites.proxy));
    assert!(untrusted.contains("certificate that is not trusted") && untrusted.ends_with("(network)\n"), "{untrusted}");
    for setting in [
        "site_proxy = 'socks5://me:secret@127.0.0.1:1'",
        "trusted_dns_proxy_cidr = '192.168.0.0/16'",
        "extra_sites = ['com']",
        "site_proxy = http://me:secret@127.0.0.1:1",
    ] {
        let refused = message(setting.to_owned());
        assert!(refused.ends_with("(invalid_setting)\n") && !refused.contains("secret"), "{refused}");
    }
}
