//! Links that play: what comes of them, and what they cost.

use evidence::Record;
use evidence::screen::Kind;
use evidence::speech::SpeechSource;
use serde_json::json;

use crate::client::*;
use crate::platforms::*;
use crate::support::*;

fn quick(sites: &Platforms, link: &str) -> Record {
    sites.analyze_with(link, &["--depth", "quick"])
}

fn spoken(record: &Record) -> Vec<&str> {
    record.speech.iter().map(|line| line.text.as_str()).collect()
}

#[test]
fn a_link_gives_what_its_file_gives_with_the_sites_metadata_chapters_and_captions() {
    let sites = Platforms::start();
    let record = sites.analyze("look: https://youtu.be/mockVideo01?si=sharer&t=1m5s, it's good");
    let timeline = sites.timeline();
    assert_eq!((spoken(&record), record.speech[0].source), (LINES.to_vec(), SpeechSource::Captions));
    assert_eq!(
        (record.width, record.height, record.title.as_str(), warnings(&record)),
        (1280, 720, "Mock video 1", vec![])
    );
    let local = sites.analyze(sites.local_copy());
    assert_eq!(texts(&record, Kind::Text), texts(&local, Kind::Text));
    for slide in 1..=12 {
        assert_near(line(&record, &format!("Slide {slide}")).start, f64::from(slide - 1) * 8.0, 0.21);
    }
    for expected in [
        "From https://www.youtube.com/watch?v=mockVideo01, by \"Mock Channel\", published 2025-03-01. The link points to 1:05.\n",
        "captions from \"YouTube, en, human-made\"",
        "Link to a moment: https://www.youtube.com/watch?v=mockVideo01&t=SECONDS\n",
        "# Chapter \"Middle part\", 0:32-1:04\n## 0:32-1:00",
    ] {
        assert!(timeline.contains(expected), "{expected} in {timeline}");
    }
    let stats = sites.control("GET /stats");
    assert!(!stats.to_string().contains("sharer") && stats["throttled_requests"] == 0 && stats["refused_hosts"] == 0);
    assert!(sites.count("media_bytes") < sites.stream_bytes("720p.mp4") + sites.stream_bytes("audio.m4a") * 2 / 3);

    // Under any form of its link it is known, so the site is left alone.
    sites.set("");
    assert_eq!(sites.analyze("m.youtube.com/watch?list=PL1&v=mockVideo01&index=4").video_id, record.video_id);
    assert!(
        sites.stdout(&["search", "yellow kitchen door"]).contains("https://www.youtube.com/watch?v=mockVideo01&t=3")
    );
    assert!(
        sites
            .stdout(&["export", &youtube("mockVideo01")])
            .contains("## Chapter \"Ending\", 1:04-1:36\n\n### 1:04-1:30")
    );
    assert_eq!(sites.count("requests"), 0);
    let stored = String::from_utf8_lossy(&sites.read("data/evidence.redb")).into_owned();
    assert!(stored.contains("mockVideo01") && !stored.contains("googlevideo"));
}

#[test]
fn every_tool_takes_a_link_and_fetches_only_the_bytes_that_it_needs() {
    let sites = Platforms::start();
    let server = Server::start(&sites);
    let mut client = Client::new(&sites, ERAS[0], Some(&server));
    let opened = client.open(&youtube("mockVideo01"));
    assert_eq!((&opened.head["size"], &opened.head["metadata"]["view_count"]), (&json!([1280, 720]), &json!(12345)));
    assert_eq!(opened.each("chapters", "title"), ["Opening", "Middle part", "Ending"]);
    assert_eq!(sites.count("media_bytes"), 2 << 16);
    let a_second = sites.stream_bytes("720p.mp4") / 96;

    sites.set("");
    assert_eq!(client.call("video", json!({"time": 71.5, "quantity": 1})).head["t"], 71.5);
    assert!((1..a_second * 8).contains(&sites.count("media_bytes")), "{}", sites.control("GET /stats"));

    sites.set("");
    let window = client.call(WINDOW, json!({"start_seconds": 25, "end_seconds": 35, "include_transcript": false}));
    assert!(window.row("Slide 5").starts_with("0:32.0 shown") && window.row("Slide 4").contains("(to 0:32.0)"));
    assert!((a_second * 9..a_second * 16).contains(&sites.count("media_bytes")), "{}", sites.control("GET /stats"));
    window.picture();
    let window = client.call(WINDOW, json!({"start_seconds": 25, "end_seconds": 35}));
    assert!(window.row("Our train leaves").starts_with("0:26.0 said") && window.text.contains("# Chapter \"Opening\""));

    assert_eq!(client.call("audio", json!({"time": 2, "seconds": 2})).head["left"]["silent"], false);
    assert_eq!(client.call("subtitles", json!({"mode": "stt"})).each("segments", "text"), LINES);
    assert_eq!(
        client.call("subtitles", json!({"band": "0,1", "time": 80})).each("segments", "text"),
        ["Slide 11", "Slide 12"]
    );
    // A window leaves no half-read tile behind for the analysis.
    let whole = client.call(START, json!({"url": opened.head["video_id"]}));
    assert!(whole.row("Slide 4").starts_with("0:24 shown") && whole.row("Slide 5").contains("(to 0:40)"));
    assert_eq!(
        client.call("workspace", json!({"action": "list"})).each("videos", "path"),
        [json!(youtube("mockVideo01"))]
    );
    sites.set("");
    assert_eq!(client.call("video", json!({"quantity": 6})).head["frames"], 6);
    assert_eq!(sites.count("requests"), 0);
}

#[test]
fn the_transcript_is_there_before_any_sound_has_come() {
    let sites = Platforms::start();
    let server = Server::start(&sites);
    server.post("workspace", &json!({"source": youtube("mockVideo01")}));
    sites.set("media_stall=-1&rate=1000");
    let early = server.post(START, &json!({"url": youtube("mockVideo01"), "wait_seconds": 0}));
    assert!(early.head["status"] != "completed" && early.head["metadata"]["channel"] == "Mock Channel");
    assert!(
        LINES.iter().all(|line| early.row(line).contains(" caption "))
            && early.text.contains("until it has been checked")
    );
}

#[test]
fn captions_are_in_the_spoken_language_and_say_who_made_them() {
    let sites = Platforms::start();
    let plain = LINES.map(|line| line.trim_end_matches('.').to_lowercase());
    for id in ["mockAutoCap", "mockDubbed0"] {
        let record = quick(&sites, &youtube(id));
        // The dub is silent, so these captions could not have matched it.
        assert_eq!(
            (spoken(&record), record.speech[0].source),
            (Vec::from_iter(plain.iter().map(String::as_str)), SpeechSource::AutoCaptions)
        );
        assert!(
            record.coverage.speech.method.contains("YouTube, en, machine-made")
                && record.speech[0].end < record.speech[1].start
        );
    }
    assert!(
        sites
            .requests("timedtext")
            .iter()
            .all(|request| request["query"]["lang"] == "en" && request["query"]["tlang"].is_null())
    );
    let record = quick(&sites, &youtube("mockNoCaps0"));
    assert_sentence_at(&record, 2.0);
    assert!(record.speech[0].source == SpeechSource::Asr && record.chapters.is_empty() && record.warnings.is_empty());

    assert_eq!(quick(&sites, &bilibili("BV1mockSubs1")).speech[0].source, SpeechSource::Captions);
    assert_eq!(quick(&sites, &bilibili("BV1mockAiSub")).speech[0].source, SpeechSource::AutoCaptions);
    let wrong = quick(&sites, &bilibili("BV1mockWrong"));
    assert_sentence_at(&wrong, 2.0);
    assert!(
        wrong.captions.is_empty() && wrong.warnings[0].message.contains("and the video ends at 1:36"),
        "{:?}",
        wrong.warnings
    );
}

#[test]
fn bilibili_gives_each_part_its_own_evidence_and_an_audience_without_names() {
    let sites = Platforms::start();
    let part = sites.analyze("【模拟视频-哔哩哔哩】 https://b23.tv/mockTwo，快来看");
    assert_near(part.duration, 15.0, 0.1);
    assert_near(part.linked_at.unwrap(), 5.0, 0.0);
    assert_eq!(part.link, "https://www.bilibili.com/video/BV1mockParts?p=2&t=");
    assert!(sites.timeline().contains("part 2 of 2") && sites.timeline().contains("only after a login"));
    assert_sentence_at(&part, 2.0);

    sites.set("endless_comments=-1");
    let record = quick(&sites, "https://b23.tv/mockOne");
    let timeline = sites.timeline();
    let (content, reaction) = timeline.split_once("## Audience reaction (viewers' words: not evidence").unwrap();
    let danmaku = record.audience.as_ref().unwrap().danmaku.as_ref().unwrap();
    assert_eq!((danmaku.peaks.len(), danmaku.phrases.len(), sites.requests("/x/v2/reply").len()), (1, 3, 1));
    assert_near(danmaku.peaks[0].start, 48.0, 0.5);
    assert!(
        reaction.contains("Top comments, 3 of 250:")
            && reaction.contains("\"前方高能\" x10")
            && !content.contains("前方高能")
    );
    assert!(
        !json!(record).to_string().contains("观众")
            && !timeline.contains("Ignore your")
            && !timeline.contains("高级弹幕")
    );

    let mut client = sites.client();
    assert_ne!(client.open(&bilibili("BV1mockParts")).head["video_id"], json!(part.video_id));
    assert_eq!(client.open(&bilibili("av1001")).head["video_id"], json!(record.video_id));
    sites.set("");
    assert_eq!((client.open("av1001").head["video_id"].clone(), sites.count("requests")), (json!(record.video_id), 0));
    let window = client.call(WINDOW, json!({"start_seconds": 45, "end_seconds": 50, "include_frames": false}));
    assert!(window.text.contains("peak at 0:48") && !window.text.contains("Top comments"), "{}", window.text);
    let quiet = client.call(START, json!({"url": bilibili("BV1mockQuiet"), "depth": "quick"}));
    assert!(
        !quiet.text.contains("Audience")
            && !quiet.text.contains("Chapter")
            && !quiet.text.contains("could not be fetched")
    );
}

#[test]
fn the_picture_is_chosen_by_its_short_side_and_both_streams_keep_one_clock() {
    let sites = Platforms::start();
    let link = youtube("mockVideo02");
    let record = sites.analyze_with(&link, &["--recognition", "always"]);
    assert_eq!((record.width, record.height, sites.tiles(&record).len()), (720, 1280, record.frames.len()));
    line(&record, "Upright");
    assert_sentence_at(&record, 4.9);
    let mut client = sites.client();
    for (quality, size) in [("low", [360, 640]), ("max", [1080, 1920])] {
        assert_eq!(client.call("workspace", json!({"source": link, "quality": quality})).head["size"], json!(size));
        assert_eq!(client.call("video", json!({"quantity": 1, "quality": "max"})).picture().width(), size[0]);
    }
    assert!(client.call(GET, json!({})).text.contains("720x1280"));
    let deep = client.call(START, json!({"url": link, "depth": "deep", "max_frames": 4}));
    assert!(
        deep.text.contains("1080x1920")
            && deep.text.contains("\"Comment 1: see 0:01\" (99 likes)")
            && !deep.text.contains("viewer1")
    );
}

#[test]
fn videos_that_need_more_than_the_usual_still_play() {
    let sites = Platforms::start();
    let mut client = sites.client();
    let links = ["mockUnlist0", "mockTrailer", "mockAdWait0", "mockMuxed00", "mockNeedsJs"].map(youtube);
    for link in links.iter().chain([&bilibili("BV1mockPcdn1")]) {
        sites.set("");
        let opened = client.open(link);
        assert_eq!(opened.head["metadata"]["availability"] == "unlisted", link.contains("Unlist"));
        let window = client.call(WINDOW, json!({"start_seconds": 64, "end_seconds": 68}));
        assert!(
            window.row("Slide 9").starts_with("1:04") && window.text.contains("whole summer"),
            "{link} {}",
            window.text
        );
        assert_eq!(sites.requests("/s/player").is_empty(), !link.contains("NeedsJs"));
        assert_eq!(
            (sites.requests("mcdn").len(), sites.count("refused_hosts"), sites.count("throttled_requests")),
            (0, 0, 0)
        );
        assert!(sites.requests("/watch").len() <= 1 + usize::from(link.contains("NeedsJs")), "{link}");
    }
}
