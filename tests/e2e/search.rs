//! Searching the library.

use serde_json::{Value, json};

use crate::support::*;

impl Sandbox {
    /// A video without sound, whose captions are 5 s apart.
    pub fn captioned(&self, name: &str, cues: &[&str]) {
        let cue = |(text, turn): (&&str, u32)| format!("0:{}.0 --> 0:{}.0\n{text}\n\n", turn * 5, turn * 5 + 4);
        self.write(format!("{name}.srt"), cues.iter().zip(0..).map(cue).collect::<String>());
        self.ffmpeg(&format!(
            "-f lavfi -i color=s=64x64:r=1:d={} -metadata comment={name} {X264} {name}.mp4",
            cues.len() * 5
        ));
    }

    fn search(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.stdout(&[&["search", "--json"], arguments].concat())).unwrap()
    }
}

fn found(results: &Value) -> Vec<String> {
    let hit = |hit: &Value| format!("{} {} {}", hit["title"], hit["time"], hit["match"]).replace('"', "");
    results["results"].as_array().unwrap().iter().map(hit).collect()
}

#[test]
fn every_video_that_matches_is_named_before_one_that_repeats_itself() {
    let sandbox = Sandbox::new();
    sandbox.captioned(
        "shelf/chatty",
        &["The battery lasts and lasts, as this battery test of ours will show you in time"; 400],
    );
    sandbox.captioned("shelf/simplified", &["欢迎", "我们先看这个问题", "Batteries are extra"]);
    sandbox.captioned("shelf/traditional", &["這個問題沒有關係"]);
    sandbox.captioned("shelf/unopened", &["The battery is flat"]);
    sandbox.stdout(&["library", "add", "shelf"]);
    ["chatty", "simplified", "traditional"].iter().for_each(|name| drop(sandbox.analyze(format!("shelf/{name}.mp4"))));

    let battery = sandbox.search(&["battery", "--max-results", "3"]);
    assert_eq!(found(&battery), ["chatty 0:00 exact", "simplified 0:10 all_words", "chatty 0:05 exact"]);
    assert!(
        battery["has_more"] == true
            && battery["not_fully_read_count"] == 1
            && battery["not_fully_read"][0]["title"] == "unopened"
    );
    for query in ["这个问题", "這個問題"] {
        let mut hits = found(&sandbox.search(&[query]));
        hits.sort();
        assert_eq!(hits, ["simplified 0:05 exact", "traditional 0:00 exact"]);
    }
    let within = sandbox.search(&["battery", "--video", "shelf/simplified.mp4"]);
    assert!(found(&within) == ["simplified 0:10 all_words"] && within["not_fully_read_count"] == 0);
    let printed = sandbox.stdout(&["search", "zebra", "crossing"]);
    assert!(printed.starts_with("Nothing matches") && printed.contains("unopened.mp4\", not analysed"), "{printed}");
}

#[test]
fn the_index_follows_the_database_and_is_made_again_when_it_is_lost_or_damaged() {
    let sandbox = Sandbox::new();
    sandbox.captioned("clip", &["Apples are red"]);
    sandbox.analyze("clip.mp4");
    assert_eq!(found(&sandbox.search(&["apples"])).len(), 1);
    sandbox.write("clip.srt", "0:00.0 --> 0:04.0\nPears are green\n");
    sandbox.analyze("clip.mp4");
    let counts = || ["apples", "pears"].map(|query| found(&sandbox.search(&[query])).len());
    assert_eq!(counts(), [0, 1]);
    for ending in ["store", "json"] {
        let files = std::fs::read_dir(sandbox.path("data/search")).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.extension().is_some_and(|ours| ours == ending))
            .for_each(|path| std::fs::write(path, "damaged").unwrap());
        assert_eq!(counts(), [0, 1]);
    }
    std::fs::remove_file(sandbox.path("data/evidence.redb")).unwrap();
    assert_eq!(counts(), [0, 0]);
}

#[test]
fn a_long_list_comes_in_pages() {
    let sandbox = Sandbox::new();
    (0..400).for_each(|number| sandbox.write(format!("shelf/{}/clip {number}.mp4", number % 7), "1"));
    sandbox.write("shelf/.hidden/clip.mp4", "1");
    sandbox.stdout(&["library", "add", "shelf"]);
    let pages = sandbox.client().pages("workspace", json!({"action": "list"}));
    let paths = Vec::from_iter(pages.iter().flat_map(|page| page.each("videos", "path")));
    assert!(
        pages.len() > 1
            && paths.len() == 400
            && pages[0].head["bytes"] == 400
            && paths.windows(2).all(|pair| pair[0] != pair[1])
    );
}
