//! Times are those of playback, whatever the file's own clock does.

use crate::support::*;

/// Red, blue and white, with cuts at 4 and 8 s.
fn with_colours() -> Sandbox {
    let sandbox = Sandbox::new();
    let inputs = ["red", "blue", "white"].map(|name| format!("-f lavfi -i color={name}:s=320x180:d=4")).join(" ");
    sandbox.ffmpeg(&format!("{inputs} -filter_complex concat=n=3 {X264} rbw.mp4"));
    sandbox
}

#[track_caller]
fn assert_colours(sandbox: &Sandbox, name: &str) {
    for depth in ["quick", "standard"] {
        let record = sandbox.analyze_with(name, &["--depth", depth]);
        assert_near(record.duration, 12.0, 0.05);
        assert!(record.frames.len() >= 9 && record.warnings.is_empty(), "{name} {depth}: {record:?}");
        for (at, tile) in record.frames.iter().zip(sandbox.tiles(&record)) {
            let expected = [[255, 0, 0], [0, 0, 255], [255, 255, 255]][at.as_ms() as usize / 4000];
            assert!(is_like(colour(&tile, 0.5, 0.5), expected, 12), "{name} {depth} at {at:.1}");
        }
    }
    assert_cuts(&sandbox.analyze(name), &[4.0, 8.0]);
}

#[test]
fn a_variable_frame_rate_keeps_cuts_and_frames_in_place() {
    let sandbox = with_colours();
    sandbox.ffmpeg(&format!("-i rbw.mp4 -vf select='gte(t,4)+not(mod(n,25))' -fps_mode vfr {X264} vfr.mkv"));
    assert_colours(&sandbox, "vfr.mkv");
}

#[test]
fn mpeg_ts_starts_at_zero_and_seeks_exactly() {
    let sandbox = with_colours();
    // The last is just before the 33-bit clock wraps.
    for offset in [0, 600, 95_437] {
        sandbox.ffmpeg(&format!("-i rbw.mp4 -c copy -output_ts_offset {offset} {offset}.ts"));
        assert_colours(&sandbox, &format!("{offset}.ts"));
    }
}

#[test]
fn recordings_joined_end_to_end_play_as_one() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    for (name, seconds, offset, sound) in
        [("red", 35, 500, "anullsrc=r=16000:cl=mono"), ("blue", 8, 0, "amovie=s.wav,apad")]
    {
        sandbox.ffmpeg(&format!("-f lavfi -i color={name}:s=320x180 -f lavfi -i {sound} -t {seconds} {X264} -c:a aac -output_ts_offset {offset} {name}.ts"));
    }
    sandbox.write("joined.ts", [sandbox.read("red.ts"), sandbox.read("blue.ts")].concat());
    let record = sandbox.analyze("joined.ts");
    assert_near(record.duration, 43.0, 0.4);
    assert_eq!(record.shots.len(), 2);
    assert_near(record.shots[1].start, 35.0, 0.3);
    assert_sentence_at(&record, 35.1);
}

#[test]
fn an_edit_list_moves_the_start() {
    let sandbox = with_colours();
    sandbox.ffmpeg("-ss 2.48 -i rbw.mp4 -c copy trimmed.mp4");
    let record = sandbox.analyze("trimmed.mp4");
    assert_near(record.duration, 9.52, 0.05);
    assert_cuts(&record, &[1.52, 5.52]);
}

#[test]
fn sound_that_starts_late_is_heard_late() {
    let sandbox = Sandbox::with_base();
    for (codec, name) in [("flac", "late.mkv"), ("aac", "late.mp4"), ("aac", "late.ts")] {
        sandbox.ffmpeg(&format!("-i base.mp4 -itsoffset 4.9 -i s.wav -map 0:v -map 1:a -c:v copy -c:a {codec} {name}"));
        assert_sentence_at(&sandbox.analyze(name), 4.9);
    }
}

#[test]
fn a_gap_in_the_sound_does_not_pull_later_words_forward() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -i s.wav -map 0:v -map 1:a -c:v copy -af adelay=7000,aselect='not(between(t,1,6))' -c:a aac gap.mkv");
    assert_sentence_at(&sandbox.analyze("gap.mkv"), 7.0);
}

#[test]
fn each_frame_carries_its_own_time_in_every_container() {
    let sandbox = Sandbox::new();
    // A bar whose place tells the frame's number, in a file long enough to need seeks.
    let bar = "color=black:s=400x224:r=25:d=70,geq=lum='if(eq(floor(X/16),mod(N,25)),235,16)':cb=128:cr=128";
    sandbox.ffmpeg(&format!("-f lavfi -i {bar} {X264} -g 100 bar.mp4"));
    for (name, codec) in [
        ("bar.mkv", "copy"),
        ("bar.ts", "copy"),
        ("bar.flv", "copy"),
        ("bar.avi", "mpeg4 -q:v 3"),
        ("bar.mpg", "mpeg2video -bf 2 -q:v 3"),
        ("bar.mov", "copy"),
    ] {
        sandbox.ffmpeg(&format!("-i bar.mp4 -c:v {codec} {name}"));
        for depth in ["quick", "standard"] {
            let record = sandbox.analyze_with(name, &["--depth", depth]);
            assert_near(record.duration, 70.0, 0.05);
            for (at, tile) in record.frames.iter().zip(sandbox.tiles(&record)) {
                let place = (at.as_ms() / 40 % 25) as f32 + 0.5;
                assert!(colour(&tile, place / 25.0, 0.5)[1] > 200, "{name} {depth} at {at:.1}");
            }
        }
    }
}
