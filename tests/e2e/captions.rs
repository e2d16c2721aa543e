//! Caption tracks, beside a video and inside it, and the choice of sound.

use evidence::Record;
use evidence::speech::SpeechSource;
use serde_json::json;

use crate::client::*;
use crate::support::*;

/// It differs from [`SENTENCE`] as no recogniser would write it.
const CAPTION: &str = "The meeting starts at 9 on TUESDAY, in the Blue Room!";
const OTHER: &str = "Please water the tomatoes before you leave the garden tonight.";

fn srt<'a>(cues: impl IntoIterator<Item = (f64, f64, &'a str)>) -> String {
    let stamp =
        |at: f64| format!("{:02}:{:02}:{:06.3}", at as u32 / 3600, at as u32 / 60 % 60, at % 60.0).replace('.', ",");
    let cue = |((start, end, text), number): ((f64, f64, &str), u32)| {
        format!("{number}\r\n{} --> {}\r\n{text}\r\n\r\n", stamp(start), stamp(end))
    };
    cues.into_iter().zip(1..).map(cue).collect()
}

fn lines(record: &Record) -> Vec<(SpeechSource, &str)> {
    record.speech.iter().map(|line| (line.source, line.text.as_str())).collect()
}

#[test]
fn a_caption_file_that_matches_is_the_speech_until_recognition_is_forced_or_the_file_changes() {
    let sandbox = Sandbox::with_base();
    assert_eq!(sandbox.analyze("base.mp4").speech[0].source, SpeechSource::Asr);
    sandbox.write("base.en.SRT", srt([(0.0, 4.0, CAPTION)]));
    sandbox.write("base.de.srt", srt([(0.0, 4.0, "Die Besprechung beginnt am Dienstag um neun im blauen Zimmer.")]));
    let record = sandbox.analyze("base.mp4");
    assert_eq!(
        (lines(&record), warnings(&record), record.language.as_deref()),
        (vec![(SpeechSource::Captions, CAPTION)], vec![], Some("en"))
    );
    assert!(sandbox.timeline().contains("captions from \"base.en.SRT\", which match"));
    for options in [["--recognition", "always"], ["--depth", "deep"]] {
        assert_eq!(sandbox.analyze_with("base.mp4", &options).speech[0].source, SpeechSource::Asr);
    }
    let corrected = CAPTION.replace('!', ".");
    sandbox.write("base.en.SRT", srt([(0.0, 4.0, &*corrected)]));
    assert_eq!(sandbox.analyze("base.mp4").speech[0].text, corrected);
}

#[test]
fn captions_that_do_not_match_are_refused_by_name_and_the_sound_is_recognised() {
    let sandbox = Sandbox::with_base();
    for (file, why) in [
        (srt([(0.0, 4.0, OTHER)]), "not those heard"),
        (srt([(0.0, 4.0, "会议星期二九点在蓝色房间开始")]), "not those heard"),
        (srt([(6.0, 10.0, CAPTION)]), "out of step"),
        (srt([(300.0, 600.0, CAPTION)]), "runs to 10:00"),
        ("Not captions at all".to_owned(), "holds no cues"),
        ("x".repeat(33 << 20), "32 MB"),
    ] {
        sandbox.write("base.srt", file);
        let record = sandbox.analyze("base.mp4");
        assert_sentence_at(&record, 0.0);
        assert_eq!(
            (record.speech[0].source, warnings(&record), record.captions.len()),
            (SpeechSource::Asr, vec!["captions_refused"], 0)
        );
        assert!(
            record.warnings[0].message.contains("base.srt") && record.warnings[0].message.contains(why),
            "{:?}",
            record.warnings
        );
    }
}

#[test]
fn where_captions_stop_the_rest_is_recognised_and_where_they_go_wrong_none_are_taken() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-stream_loop 9 -i base.mp4 -vn -af aresample=async=1 long.flac");
    let cues = |count: u32, wrong_from: u32| {
        srt((0..count).map(|turn| {
            (f64::from(turn * 12), f64::from(turn * 12 + 4), if turn < wrong_from { CAPTION } else { OTHER })
        }))
    };
    sandbox.write("long.srt", cues(6, 6));
    let sources = |record: Record| Vec::from_iter(record.speech.iter().map(|line| line.source));
    assert_eq!(
        sources(sandbox.analyze("long.flac")),
        [vec![SpeechSource::Captions; 6], vec![SpeechSource::Asr; 4]].concat()
    );
    sandbox.write("long.srt", cues(10, 5));
    assert_eq!(sources(sandbox.analyze("long.flac")), [SpeechSource::Asr; 10]);
}

#[test]
fn embedded_tracks_are_read_and_the_spoken_language_is_taken_from_among_them() {
    let sandbox = Sandbox::with_base();
    sandbox.write("a/fr.srt", srt([(0.0, 4.0, "La réunion commence mardi à neuf heures dans la salle bleue.")]));
    sandbox.write("a/both.srt", srt([(0.2, 4.0, &*format!("会议星期二九点开始\n<i>{CAPTION}</i>"))]));
    for (codec, name) in [("mov_text", "a.mp4"), ("srt", "b.mkv"), ("ass", "c.mkv"), ("webvtt", "d.mkv")] {
        sandbox.ffmpeg(&format!("-i base.mp4 -i a/fr.srt -i a/both.srt -map 0 -map 1 -map 2 -c copy -c:s {codec} -metadata:s:s:1 language=eng {name}"));
        let record = sandbox.analyze(name);
        assert_eq!(lines(&record), [(SpeechSource::Captions, CAPTION)], "{codec}");
        assert_near(record.speech[0].start, 0.2, 0.1);
        assert!(record.coverage.speech.method.contains("track 2 (eng, "), "{}", record.coverage.speech.method);
    }
}

#[test]
fn three_hours_of_captions_without_speech_come_in_pages_as_captions_and_not_as_speech() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i color=s=64x64:r=1/60:d=10800 {X264} mute.mp4"));
    let texts = Vec::from_iter((0..3000).map(|number| format!("Cue {number} says 這個問題 is not a problem")));
    sandbox.write(
        "mute.srt",
        srt(texts
            .iter()
            .zip(0..)
            .map(|(text, turn)| (f64::from(turn) * 3.5, f64::from(turn) * 3.5 + 3.0, text.as_str()))),
    );
    let mut client = sandbox.client();
    let pages = client.pages(START, json!({"url": "mute.mp4", "depth": "quick"}));
    let rows = pages.iter().flat_map(|page| page.text.lines().filter_map(|row| row.split_once(" caption Cue")));
    assert!(rows.map(|(_, rest)| format!("Cue{rest}")).eq(texts.iter().cloned()) && pages.len() > 5);
    assert!(
        pages[0].head["warnings"][0].as_str().unwrap().starts_with("captions_unchecked")
            && !pages[0].text.contains(" said ")
    );

    let pages = client.pages("subtitles", json!({"mode": "stt"}));
    assert!(
        pages.len() > 1 && pages.iter().flat_map(|page| page.each("segments", "text")).eq(texts[..258].iter().cloned())
    );
    assert_eq!(client.follow(pages.last().unwrap()).head["range"], json!([900.0, 1800.0]));
    assert_eq!(client.call(WINDOW, json!({"start_seconds": 0, "end_seconds": 301})).code(), "invalid_argument");
}

#[test]
fn caption_files_go_into_the_library_with_their_video_and_no_link_brings_one_in() {
    let sandbox = Sandbox::with_base();
    sandbox.write("base.srt", srt([(0.0, 4.0, CAPTION)]));
    sandbox.stdout(&["library", "add", "base.mp4"]);
    sandbox.write("shelf/talk.part2.srt", srt([(0.0, 4.0, "For the second part only")]));
    sandbox.write("shelf/talk.part2.mp4", "");
    sandbox.ffmpeg("-i base.mp4 -an -c copy shelf/talk.mp4");
    std::os::unix::fs::symlink(sandbox.path("base.srt"), sandbox.path("shelf/talk.srt")).unwrap();
    sandbox.stdout(&["library", "add", "shelf"]);
    let server = Server::start(&sandbox);
    let mut client = Client::new(&sandbox, ERAS[1], Some(&server));
    assert!(client.call(START, json!({"url": "base.mp4"})).row(CAPTION).contains(" said "));
    assert_eq!(client.open("talk.mp4").head["captions"], json!([]));
}

#[test]
fn the_caller_chooses_the_sound_track() {
    let sandbox = Sandbox::with_base();
    sandbox.say("other.wav", OTHER);
    for name in ["two.mkv", "two.ts"] {
        sandbox.ffmpeg(&format!(
            "-i base.mp4 -i other.wav -map 0 -map 1 -c:v copy -c:a aac -metadata:s:a:1 language=deu {name}"
        ));
        let mut client = sandbox.client();
        assert_eq!(client.open(name).head["sound_tracks"][1], "track 2 (deu, aac)");
        let mut heard = |arguments| client.call("subtitles", arguments).head["segments"].to_string();
        assert!(
            heard(json!({"mode": "stt", "sound_track": 2})).contains("tomatoes")
                && heard(json!({"mode": "stt"})).contains("blue room")
        );
        let record = sandbox.analyze_with(name, &["--sound-track", "2"]);
        assert!(said(&record).contains("tomatoes") && record.warnings[0].message.contains("track 2 of 2"));
        let mut level = |track: u32| client.call("audio", json!({"sound_track": track})).head["left"]["level"].clone();
        assert_ne!(level(1), level(2));
    }
}

#[test]
fn recognition_can_be_forced_on_sound_in_which_no_voice_is_detected() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg("-f lavfi -i aevalsrc=0.2*sin(2*PI*220*t)+0.2*sin(2*PI*330*t):d=8 chord.wav");
    assert_eq!(sandbox.analyze("chord.wav").coverage.sound_without_speech.len(), 1);
    let forced = sandbox.analyze_with("chord.wav", &["--recognition", "all_sound"]);
    assert!(forced.coverage.sound_without_speech.is_empty());
    assert!(
        forced.coverage.speech.method.contains("may be invented") || !forced.coverage.unclear_speech.is_empty(),
        "{forced:?}"
    );
}
