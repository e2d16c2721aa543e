//! Real recordings, which belong to others and so lie beside the project in `../shared/data`.
//! `tests/run` includes these tests when that folder is there.

use std::collections::HashMap;
use std::path::PathBuf;

use evidence::matching::bare;
use evidence::screen::Kind;
use serde_json::Value;

use crate::support::*;

fn data(path: &str) -> PathBuf {
    project().join("../shared/data").join(path)
}

fn table(path: &str) -> Vec<HashMap<String, String>> {
    let text = std::fs::read_to_string(data(path)).unwrap();
    let cells = |line: &str| line.split('\t').map(str::to_owned).collect::<Vec<_>>();
    let names = cells(text.lines().next().unwrap());
    text.lines().skip(1).map(|line| names.iter().cloned().zip(cells(line)).collect()).collect()
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_format_opens_with_its_displayed_size_and_true_length() {
    let sandbox = Sandbox::new();
    let rows = table("formats/expected.tsv");
    assert!(rows.len() > 20);
    for row in rows {
        let record = sandbox.analyze(data("formats").join(&row["file"]));
        let size = if record.width == 0 { String::new() } else { format!("{}x{}", record.width, record.height) };
        assert_eq!(size, row["displayed"], "{}", row["file"]);
        // The table has the header's duration, in which MP4 counts a late start and Matroska a trailing caption.
        let [claimed, start]: [f64; 2] = ["duration", "start"].map(|column| row[column].parse().unwrap());
        let is_mp4 = [".mp4", ".m4a"].iter().any(|ending| row["file"].ends_with(ending));
        assert_near(
            record.duration,
            if is_mp4 { claimed - start } else { claimed },
            if row["streams"].contains("subtitle") { 0.25 } else { 0.15 },
        );
        assert!(
            warnings(&record).iter().all(|code| *code == "several_sound_tracks"
                || (code.starts_with("captions_") && row["streams"].contains("subtitle"))),
            "{}: {:?}",
            row["file"],
            record.warnings
        );
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_clips_give_their_cuts_and_their_burned_in_cues() {
    let sandbox = Sandbox::new();
    let (mut hits, mut errors, mut cues, mut cues_read) = (0, 0, 0, 0);
    let references = std::fs::read_dir(data("video")).unwrap().map(|entry| entry.unwrap().path());
    for path in references.filter(|path| path.to_string_lossy().ends_with(".ref.json")) {
        let reference: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let record = sandbox.analyze(data("video").join(reference["file"].as_str().unwrap()));
        let list = |name: &str| reference[name].as_array().unwrap().iter();
        let around = |at: &Value| at.as_f64().unwrap() - 0.1..at.as_f64().unwrap() + 0.1;
        let mut found: Vec<f64> = record.shots[1..].iter().map(|shot| shot.start.as_secs_f64()).collect();
        for expected in list("cuts")
            .map(around)
            .chain(list("gradual").map(|blend| around(&blend["start"]).start..around(&blend["end"]).end))
        {
            match found.iter().position(|at| expected.contains(at)) {
                Some(index) => (hits, _) = (hits + 1, found.remove(index)),
                None => errors += 1,
            }
        }
        errors += found.iter().filter(|at| !list("optional_cuts").any(|cut| around(cut).contains(at))).count();

        let srt = reference["burned_in_subtitles"]
            .as_str()
            .map(|name| std::fs::read_to_string(data("video").join(name)).unwrap());
        let subtitles = texts(&record, Kind::Subtitle);
        for cue in srt.iter().flat_map(|srt| srt.trim().split("\n\n")) {
            cues += 1;
            cues_read += usize::from(cue.lines().skip(2).all(|line| subtitles.contains(&line)));
        }
    }
    let f1 = (2 * hits) as f64 / (2 * hits + errors) as f64;
    println!("cut F1 {f1:.3} ({hits} found, {errors} errors); {cues_read} of {cues} cues read exactly");
    assert!(f1 >= 0.9 && cues > 0 && cues_read * 10 >= cues * 9);
}

#[test]
#[ignore = "needs ../shared/data"]
fn music_and_whales_give_no_words_and_other_languages_are_told_apart() {
    let sandbox = Sandbox::new();
    let rows = table("speech/refs.tsv").into_iter().filter(|row| !["en", "zh"].contains(&row["language"].as_str()));
    let mut checked = 0;
    for row in rows {
        let record = sandbox.analyze(data("speech").join(&row["file"]));
        assert_eq!(record.language.as_deref().unwrap_or("none"), row["language"], "{}", said(&record));
        assert_eq!(record.speech.is_empty(), row["language"] == "none");
        checked += 1;
    }
    assert!(checked >= 10);
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_mandarin_is_recognised_from_its_first_syllable_in_the_simplified_script() {
    let sandbox = Sandbox::new();
    let rows = table("speech/refs.tsv").into_iter().filter(|row| row["language"] == "zh");
    let (mut errors, mut characters, mut starts, mut clips) = (0, 0, 0, 0);
    for row in rows.step_by(8) {
        let record = sandbox.analyze(data("speech").join(&row["file"]));
        let (expected, heard) = (bare(&row["text"]), bare(&said(&record)));
        assert_eq!(record.language.as_deref(), Some("zh"), "{}", row["file"]);
        assert!(!heard.contains(['這', '個', '們', '為', '國', '對', '時', '會', '發', '現']), "{heard}");
        errors += strsim::levenshtein(&expected, &heard);
        characters += expected.chars().count();
        (starts, clips) = (starts + usize::from(expected.chars().next() == heard.chars().next()), clips + 1);
    }
    println!("{errors} errors in {characters} characters; {starts} of {clips} first characters right");
    // The first character is often right in sound but not in writing.
    assert!(errors * 4 <= characters && starts * 2 > clips);
}
