//! The `subtitles` tool in mode `ocr`.

use serde_json::json;

use crate::client::*;
use crate::scene::*;
use crate::support::*;

fn opened(ground: &str, seconds: f64, texts: &[Text]) -> (Sandbox, Client) {
    let sandbox = Sandbox::new();
    sandbox.scene(ground, seconds, texts, "");
    let mut client = sandbox.client();
    client.open("scene.mp4");
    (sandbox, client)
}

#[test]
fn one_band_takes_in_cues_at_two_heights_and_a_title_but_no_watermark() {
    let at = |y: u32| format!(r"\an2\pos(640,{y})\fs48\bord2");
    let texts = [
        text(0.0, 10.0, "River Channel", r"\an9\pos(1260,16)\fs26\bord1"),
        text(0.0, 2.0, "琵琶行", &at(684)),
        text(2.0, 4.0, "小弦切切如私语", &at(648)),
        text(4.0, 6.0, "如私语", &at(648)),
        text(6.0, 8.0, "大珠小珠落玉盘", &at(688)),
        text(8.0, 10.0, "落玉盘", &at(688)),
    ];
    let (_sandbox, mut client) = opened(MOVING, 10.0, &texts);
    let reply = client.call("subtitles", json!({}));
    assert_eq!(reply.each("segments", "text"), Vec::from_iter(texts[1..].iter().map(|cue| cue.text.as_str())));
    assert_eq!(reply.each("segments", "from"), ["00:00", "00:02", "00:04", "00:06", "00:08"]);
    assert_about(&reply.head["band"][0], 0.82, 0.03);
    assert_about(&reply.head["band"][1], 0.97, 0.03);
    assert!(reply.head["page_like"] == false && reply.head["segment_count"] == 5);

    for band in [json!("0.83,0.89"), json!([0.83, 0.89])] {
        assert_eq!(
            client.call("subtitles", json!({"band": band, "time": 3})).each("segments", "text"),
            ["小弦切切如私语", "如私语"]
        );
    }
    let none = client.call("subtitles", json!({"band": "0.3,0.6"}));
    assert!(none.head["segments"] == json!([]) && none.head["hint"].is_string());
}

#[test]
fn a_page_of_writing_is_flagged_and_its_narration_is_still_given() {
    let row = |row: u32| {
        text(
            0.0,
            6.0,
            &format!("Paragraph {row} of the essay runs on for a while"),
            &format!(r"{INK}\pos(120,{})\fs34", 60 + row * 60),
        )
    };
    let narration =
        [text(0.5, 3.0, "She read the essay twice", SUBTITLE), text(3.0, 5.5, "and then put it away", SUBTITLE)];
    let (_sandbox, mut client) = opened(PAGE, 6.0, &Vec::from_iter((0..8).map(row).chain(narration)));
    let reply = client.call("subtitles", json!({}));
    assert!(
        reply.head["page_like"] == true && reply.head["text_clusters"] == 9 && reply.head["hint"].is_string(),
        "{}",
        reply.head
    );
    assert_eq!(reply.each("segments", "text"), ["She read the essay twice", "and then put it away"]);
    let all = client.call("subtitles", json!({"band": "0,1"})).head["segments"].to_string();
    assert_eq!(all.matches("Paragraph").count(), 8, "{all}");
}

#[test]
fn the_quick_pass_over_a_long_span_reads_every_cue_and_is_stored_apart() {
    let words = ["apples", "bridges", "candles", "dolphins", "engines"];
    let cue = |index: usize| {
        let (start, look) =
            (index as f64 * 6.0 + 1.0, SUBTITLE.to_owned() + if index.is_multiple_of(2) { r"\c&H00FFFF&" } else { "" });
        text(
            start,
            start + if index.is_multiple_of(5) { 0.6 } else { 3.0 },
            &format!("We sold {} {}", index + 10, words[index % 5]),
            &look,
        )
    };
    let cues = Vec::from_iter((0..21).map(cue));
    let (_sandbox, mut client) =
        opened("gradients=s=320x180:r=25:speed=0.03:seed=1:c0=0xC0D8E8:c1=0x405030,scale=854:480", 126.0, &cues);
    let reply = client.call("subtitles", json!({}));
    assert_eq!(reply.each("segments", "text"), Vec::from_iter(cues.iter().map(|cue| cue.text.as_str())));
    reply.each("segments", "start").iter().zip(&cues).for_each(|(start, cue)| assert_about(start, cue.start, 0.35));
    assert!(reply.head["covered"].as_str().unwrap().contains("for still text"));
    assert_eq!(client.once("subtitles", json!({"wait_seconds": 0})).head["segments"], reply.head["segments"]);
    let found = client.call(SEARCH, json!({"query": "sold 23 dolphins"}));
    assert!(found.head["exact"] == true && found.head["not_fully_read_count"] == 1, "{}", found.head);
}
