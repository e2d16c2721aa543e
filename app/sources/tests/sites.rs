//! Reading what the sites answer: made-up cases, and the recordings in `../shared`.

use std::path::Path;

use evidence::audience::Danmaku;
use evidence::{Code, Size, Span, Time};
use proptest::prelude::*;
use serde_json::{Value, json};
use sources::fetch::Head;
use sources::link::{Link, Site};
use sources::net::Hosts;
use sources::offer::{Offer, Wanted};
use sources::ytdlp::{Answer, refusal};
use sources::{audience, captions};

fn read(site: Site, answer: &Answer) -> Result<Offer, Code> {
    let link = Link { site, id: answer.json["id"].as_str().unwrap().to_owned(), part: 1 };
    Offer::read(&link, answer, &Hosts::new(&["*.googlevideo.com", "example.invalid"]), false)
        .map_err(|fault| fault.code)
}

fn format(id: &str, fields: Value) -> Value {
    let mut format = json!({"format_id": id, "url": "https://r.googlevideo.com/v", "protocol": "https", "ext": "mp4"});
    (format["vcodec"], format["acodec"]) = (json!("none"), json!("none"));
    format.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    format
}

fn picture(id: &str, codec: &str, width: u32, height: u32, fps: u32) -> Value {
    format(id, json!({"vcodec": codec, "width": width, "height": height, "fps": fps}))
}

fn video(fields: Value) -> Answer {
    let mut json = json!({"id": "abcdefghijk", "formats": [picture("v", "avc1", 640, 360, 25)]});
    json.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Answer { json, ..Answer::default() }
}

fn chosen(offer: &Offer, wanted: Wanted) -> &str {
    &offer.formats.choose(wanted).unwrap().id
}

fn track_names(offer: &Offer) -> Vec<&str> {
    offer.tracks.offers.iter().map(|track| track.name.as_str()).collect()
}

#[test]
fn streams_are_chosen_by_what_they_are() {
    let sound = |id, language, preference, rate| {
        format(id, json!({"acodec": "mp4a.40.2", "language": language, "language_preference": preference, "tbr": rate}))
    };
    let formats = [
        picture("small", "avc1", 360, 640, 30),
        picture("av1", "av01", 720, 1280, 30),
        picture("fast", "avc1", 720, 1280, 60),
        picture("right", "avc1", 720, 1280, 30),
        picture("large", "hev1", 1080, 1920, 30),
        picture("large-sr", "avc1", 1080, 1920, 30),
        format("cut", json!({"vcodec": "avc1", "width": 1440, "height": 2560, "preference": -10})),
        format("drm", json!({"vcodec": "avc1", "width": 1440, "height": 2560, "has_drm": true})),
        format("elsewhere", json!({"vcodec": "avc1", "width": 2160, "height": 3840, "url": "https://example.com/v"})),
        sound("dub", "en", 5, 256),
        sound("thin", "de", 10, 30),
        sound("levelled-drc", "de", 10, 48),
        sound("original", "de", 10, 49),
        sound("rich", "de", 10, 129),
    ];
    let offer = read(Site::YouTube, &video(json!({"formats": formats}))).unwrap();
    assert_eq!([144, 720, 4320].map(|side| chosen(&offer, Wanted::Picture(side))), ["small", "right", "large"]);
    assert_eq!((chosen(&offer, Wanted::Sound), offer.metadata.language.as_deref()), ("original", Some("de")));
    let hls_only = [format("hls", json!({"vcodec": "avc1", "protocol": "m3u8_native"})), sound("sound", "en", -1, 49)];
    assert_eq!(read(Site::YouTube, &video(json!({"formats": hls_only}))).err(), Some(Code::NoFormats));
}

#[test]
fn a_backup_address_is_found_in_the_page_of_an_owner_who_is_logged_in() {
    let (peer, backup) = ("https://example.invalid:4483/v", "https://example.invalid/v");
    let streams = json!({"data": {"dash": {"video": [{"baseUrl": peer, "backupUrl": [backup]}]}}});
    let page = format!("<script>window.__playinfo__={streams}</script><p>{{}}");
    let formats = [format("v", json!({"vcodec": "avc1", "height": 360, "url": peer}))];
    let pages = Vec::from_iter(Answer::json_in("video.dump".into(), page.as_bytes()));
    let offer = read(Site::Bilibili, &Answer { pages, ..video(json!({"id": "BV1xx411c7mD", "formats": formats})) });
    assert_eq!(chosen(&offer.unwrap(), Wanted::Picture(360)), "v");
}

#[test]
fn a_translation_is_never_taken_for_the_speech() {
    let track =
        |query: &str| json!([{"ext": "json3", "url": format!("https://www.youtube.com/api/timedtext?{query}")}]);
    let automatic = json!({"en": track("lang=pt&tlang=en"), "pt-orig": track("lang=pt"), "pt": track("lang=pt")});
    for language in [json!("pt-BR"), json!(null)] {
        let fields = json!({"language": language, "automatic_captions": automatic, "subtitles": {"en": track("lang=en"), "live_chat": track("")}});
        assert_eq!(track_names(&read(Site::YouTube, &video(fields)).unwrap()), ["YouTube, pt, machine-made"]);
    }
    let offer = read(Site::YouTube, &video(json!({"language": "pt", "subtitles": {"en": track("lang=en")}}))).unwrap();
    assert!(offer.tracks.offers.is_empty() && offer.tracks.left_out[0].why.starts_with("it is a translation"));
    let errors = "WARNING: [youtube] Some subtitles require a PO token which was not provided".to_owned();
    assert!(read(Site::YouTube, &Answer { errors, ..video(json!({})) }).unwrap().tracks.is_withheld);
}

#[test]
fn success_is_not_believed_of_what_is_gated_cut_or_too_long() {
    for (fields, code) in [
        (json!({"age_limit": 18}), Code::AgeRestricted),
        (json!({"availability": "premium_only"}), Code::Paid),
        (json!({"availability": "needs_auth"}), Code::LoginRequired),
        (json!({"live_status": "post_live"}), Code::Live),
        (json!({"_type": "multi_video"}), Code::UnsupportedVideo),
        (json!({"duration": 43201}), Code::ResourceLimit),
    ] {
        assert_eq!(read(Site::YouTube, &video(fields)).err(), Some(code));
    }
    assert!(
        read(
            Site::YouTube,
            &video(json!({"live_status": "was_live", "title": 7, "chapters": [null], "duration": "x"}))
        )
        .is_ok()
    );
    let pages = vec![("x_pagelist.dump".to_owned(), json!({"data": [{"duration": 600}]}))];
    assert_eq!(
        read(Site::Bilibili, &Answer { pages, ..video(json!({"id": "BV1xx411c7mD", "duration": 180})) }).err(),
        Some(Code::Paid)
    );
}

fn indexed_head(version: u8, segments: &[(u32, u32)]) -> Vec<u8> {
    let wide = |number: u64| number.to_be_bytes()[if version == 0 { 4 } else { 0 }..].to_vec();
    let rows = segments.iter().flat_map(|&(bytes, ms)| [bytes, ms, 0]).flat_map(u32::to_be_bytes).collect();
    let count = (segments.len() as u32).to_be_bytes().to_vec();
    let body = [vec![version, 0, 0, 0, 0, 0, 0, 1, 0, 0, 3, 232], wide(0), wide(10), count, rows].concat();
    [b"\0\0\0\x08ftyp".to_vec(), (body.len() as u32 + 8).to_be_bytes().to_vec(), b"sidx".to_vec(), body].concat()
}

#[test]
fn the_index_of_either_version_says_which_bytes_hold_a_span() {
    for version in [0, 1] {
        let head = indexed_head(version, &[(1000, 5000); 9000]);
        let (first, span) = (head.len() as u64 + 10, Span::new(Time::secs(7), Time::secs(11)));
        assert_eq!(Head::read(&head[..1 << 16], first + 9_000_000), Head::Needs(head.len() as u64));
        let Head::Indexed(index) = Head::read(&head, first + 9_000_000) else { panic!() };
        assert_eq!((index.end(), index.bytes(span)), (Time::secs(45_000), first + 1000..first + 2200));
        assert_eq!(Head::read(&head, first * 1000), Head::Plain);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn a_damaged_index_never_points_outside_its_file(changes in prop::collection::vec((0..96usize, any::<u8>()), 0..4), at in -9000..30_000i64) {
        let mut head = indexed_head(1, &[(1000, 5000); 4]);
        let length = head.len() as u64 + 4010;
        changes.into_iter().for_each(|(place, byte)| head[place] = byte);
        if let Head::Indexed(index) = Head::read(&head, length) {
            prop_assert!(index.bytes(Span::new(Time::ms(at), Time::ms(at + 3000))).end <= length);
        }
    }
}

fn recording(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/platform-samples").join(name))
        .unwrap()
}

fn recorded_json(name: &str) -> Value {
    serde_json::from_slice(&recording(name)).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn youtubes_recorded_answers_are_read() {
    let offer =
        read(Site::YouTube, &Answer { json: recorded_json("ytdlp-youtube-info.json"), ..Answer::default() }).unwrap();
    assert_eq!(
        [Wanted::Picture(720), Wanted::Picture(480), Wanted::Sound].map(|wanted| chosen(&offer, wanted)),
        ["136", "134", "599"]
    );
    assert_eq!((track_names(&offer), offer.chapters[1].start), (vec!["YouTube, en, machine-made"], Time::secs(31)));
    assert_eq!(offer.metadata.published_at.unwrap().date_naive().to_string(), "2021-07-20");

    // The player's own list, in the fields that yt-dlp makes of it.
    let listed =
        recorded_json("youtube-player-formats.json")["streamingData"]["adaptiveFormats"].as_array().unwrap().clone();
    let formats = listed.iter().map(|raw| {
        let (kind, codec) = raw["mimeType"].as_str().unwrap().trim_end_matches('"').split_once("; codecs=\"").unwrap();
        let codec_field = if kind.starts_with("video") { "vcodec" } else { "acodec" };
        let fields = json!({codec_field: codec, "ext": &kind[6..], "url": raw["url"], "width": raw["width"], "height": raw["height"],
            "fps": raw["fps"], "tbr": raw["averageBitrate"].as_f64().map(|bits| bits / 1000.0)});
        format(&raw["itag"].to_string(), fields)
    });
    let offer = read(Site::YouTube, &video(json!({"formats": Vec::from_iter(formats)}))).unwrap();
    assert_eq!(
        [Wanted::Picture(720), Wanted::Picture(1080), Wanted::Sound].map(|wanted| chosen(&offer, wanted)),
        ["136", "137", "139"]
    );

    let refusals = recorded_json("youtube-player-refusals.json");
    let code = |name: &str| {
        refusal(Site::YouTube, &format!("ERROR: [youtube] id: {}", refusals[name]["reason"].as_str().unwrap())).code
    };
    assert_eq!(
        ["age_restricted", "request_blocked", "video_unavailable"].map(code),
        [Code::AgeRestricted, Code::BotCheck, Code::Unavailable]
    );

    let cues = &captions::read_file("auto", &recording("youtube-auto.json3")).tracks[0].cues;
    assert_eq!(
        (cues[0].text.as_str(), cues[0].span),
        ("So, this is Blender. It can do 3D", Span::new(Time::ms(80), Time::ms(2879)))
    );
    assert!(cues.len() == 6 && cues.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start));
    for name in ["youtube-auto-rolling.vtt", "youtube-auto-rolling-styled.vtt"] {
        let track = &captions::read_file(name, &recording(name)).tracks[0];
        assert!(
            track.automatic && track.cues.windows(2).all(|pair| !pair[1].text.contains(&pair[0].text)),
            "{track:?}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn bilibilis_recorded_answers_are_read() {
    let playurl = recorded_json("bilibili-playurl.json");
    let formats = playurl["data"]["dash"]["video"].as_array().unwrap().iter().map(|raw| {
        let fields =
            json!({"vcodec": raw["codecs"], "url": raw["baseUrl"], "width": raw["width"], "height": raw["height"]});
        format(raw["codecs"].as_str().unwrap(), fields)
    });
    let answer = video(json!({"id": "BV1xx411c7mD", "formats": Vec::from_iter(formats)}));
    let pages = vec![
        ("playurl".to_owned(), playurl),
        ("wbi_v2".to_owned(), recorded_json("bilibili-player-info-anonymous.json")),
    ];
    let offer = read(Site::Bilibili, &Answer { pages, ..answer }).unwrap();
    let picture = offer.formats.choose(Wanted::Picture(720)).unwrap();
    assert!(
        picture.id.starts_with("avc1") && picture.size != Size::default() && picture.urls[1].path().contains("backup"),
        "{picture:?}"
    );

    let lines = audience::danmaku(&recording("bilibili-danmaku.xml")).unwrap().unwrap();
    assert_eq!((lines.len(), &lines[2]), (80, &(Time::ms(6388), "魔理沙盗走了我的联通账户".to_owned())));
    assert!(Danmaku::summarise(lines, Time::secs(240)).peaks[0].start < Time::secs(5));
    let art = audience::danmaku(&recording("bilibili-danmaku-art.xml")).unwrap().unwrap();
    assert!(!art.is_empty() && art.iter().all(|(_, text)| !text.starts_with('[') && !text.contains("/n")));
    assert_eq!(Danmaku::summarise(art, Time::secs(240)).phrases, []);

    assert_eq!(audience::comments(&recording("bilibili-comments-anonymous.json")).unwrap(), Some(vec![]));
    let top = audience::comments(&recording("bilibili-comments-logged-in.json")).unwrap().unwrap();
    assert_eq!(json!(top), json!([{"text": "考古", "likes": 1, "pinned": false}]));
}
