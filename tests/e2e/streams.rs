//! Files with missing, odd or broken parts, and things that are not videos at all.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use evidence::coverage::State;

use crate::support::*;

#[test]
fn no_sound_track_is_not_the_same_as_no_speech() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -an -c copy mute.mp4");
    let record = sandbox.analyze("mute.mp4");
    assert_eq!((record.coverage.speech.state, record.frames.len()), (State::NoTrack, 24));
    assert!(sandbox.timeline().contains("the file has no sound track"));

    sandbox.ffmpeg("-i base.mp4 -af volume=0 -c:v copy silent.mp4");
    let record = sandbox.analyze("silent.mp4");
    assert_eq!((record.coverage.speech.state, record.speech.len(), record.language), (State::Complete, 0, None));
}

#[test]
fn sound_alone_is_transcribed_and_cover_art_is_no_picture() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -vn -c copy sound.m4a");
    sandbox.ffmpeg("-i base.mp4 -frames:v 1 cover.jpg");
    sandbox.ffmpeg("-i s.wav -i cover.jpg -map 0 -map 1 -c:v copy -disposition:v attached_pic cover.mp3");
    for name in ["sound.m4a", "cover.mp3"] {
        let record = sandbox.analyze(name);
        assert_sentence_at(&record, 0.0);
        assert_eq!((record.coverage.screen_text.state, record.width, record.frames.len()), (State::NoTrack, 0, 0));
    }
}

#[test]
fn anti_phase_stereo_is_heard_with_a_note() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i s.wav -af pan=stereo|c0=c0|c1=-1*c0 anti.wav");
    let record = sandbox.analyze("anti.wav");
    assert_sentence_at(&record, 0.0);
    assert_eq!(warnings(&record), ["anti_phase"]);
}

#[test]
fn a_voice_in_any_one_channel_or_very_quiet_is_heard() {
    let sandbox = Sandbox::with_base();
    for (filter, name) in [
        ("pan=5.1|FC=c0", "centre.ac3"),
        ("pan=7.1|BL=c0", "rear.flac"),
        ("pan=stereo|c1=c0", "right.ogg"),
        ("asplit=9,amerge=9", "nine.caf"),
        ("volume=-40dB", "quiet.wav"),
    ] {
        sandbox.ffmpeg(&format!("-i s.wav -af {filter} -ar 48000 {name}"));
        let record = sandbox.analyze(name);
        assert_sentence_at(&record, 0.0);
        assert!(record.warnings.is_empty(), "{name}");
    }
}

#[test]
fn of_several_sound_tracks_the_default_one_is_heard_and_the_others_are_mentioned() {
    let sandbox = Sandbox::with_base();
    sandbox.say("other.wav", "This is the commentary by the director.");
    sandbox.ffmpeg("-i base.mp4 -i other.wav -map 0:v -map 1:a -map 0:a -c:v copy -disposition:a:0 0 -disposition:a:1 default tracks.mkv");
    let record = sandbox.analyze("tracks.mkv");
    assert_sentence_at(&record, 0.0);
    assert!(sandbox.timeline().contains("Only sound track 2 of 2"));
}

#[test]
fn a_truncated_file_gives_what_it_has_and_says_where_it_ends() {
    let sandbox = Sandbox::with_base();
    sandbox.write("headless.mp4", &sandbox.read("base.mp4")[..30_000]);
    assert_eq!(failure_code(&mut sandbox.command(&["analyze", "headless.mp4"])), "incomplete_file");
    for (options, name) in [
        ("-c copy -movflags +faststart", "cut.mp4"),
        ("-c copy", "cut.mkv"),
        ("-c copy", "cut.flv"),
        ("-c:v mpeg4", "cut.avi"),
    ] {
        sandbox.ffmpeg(&format!("-i base.mp4 {options} {name}"));
        let whole = sandbox.read(name);
        sandbox.write(name, &whole[..whole.len() * 3 / 4]);
        let record = sandbox.analyze(name);
        assert_near(record.duration, 7.5, 2.5);
        assert_sentence_at(&record, 0.0);
        assert!(warnings(&record).contains(&"truncated"), "{name}");
        assert!(sandbox.timeline().contains(&format!("ends at {:.1}", record.duration)), "{name}");
        assert_eq!(record.coverage.screen_text.examined.last().unwrap().end, record.duration);
    }
}

#[test]
fn a_caption_that_outlasts_the_picture_does_not_make_the_file_look_truncated() {
    let sandbox = Sandbox::with_base();
    sandbox.write("long.srt", "1\n00:00:01,000 --> 00:01:00,000\nStill here\n");
    sandbox.ffmpeg(&format!("-i base.mp4 -i long.srt {X264} -g 25 captioned.mkv"));
    let record = sandbox.analyze("captioned.mkv");
    assert_near(record.duration, 12.0, 0.1);
    assert_eq!(warnings(&record), ["captions_refused"]);
}

#[test]
fn damage_in_the_middle_is_reported_and_the_rest_is_read() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg(&format!("-i base.mp4 {X264} -g 25 -af adelay=8000 -t 12 -movflags +faststart damaged.mp4"));
    let mut file = sandbox.read("damaged.mp4");
    let length = file.len();
    file[length * 3 / 10..length * 4 / 10].fill(0);
    sandbox.write("damaged.mp4", file);
    let record = sandbox.analyze("damaged.mp4");
    assert!(warnings(&record).contains(&"picture_damaged"), "{:?}", record.warnings);
    assert_sentence_at(&record, 8.0);
}

#[test]
fn a_single_frame_or_a_moment_of_sound_is_enough() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i color=white:s=640x360,drawtext=font=DejaVuSans:text=Blink:fontsize=60:x=99:y=99 -frames:v 1 {X264} frame.mp4"));
    let record = sandbox.analyze("frame.mp4");
    assert_eq!((record.duration.as_ms(), record.frames.len(), record.shots.len()), (40, 1, 1));
    line(&record, "Blink");
    sandbox.ffmpeg("-f lavfi -i sine=d=0.01 tick.wav");
    assert_eq!(sandbox.analyze("tick.wav").coverage.speech.state, State::Complete);
    sandbox.ffmpeg("-f lavfi -i testsrc=s=2x2:d=1 -c:v ffv1 dot.mkv");
    assert_eq!(sandbox.analyze("dot.mkv").coverage.screen_text.state, State::Complete);
}

#[test]
fn odd_names_open_and_a_video_is_known_by_its_content() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i color=red:s=64x64:d=1 {X264} one.mp4"));
    sandbox.ffmpeg(&format!("-f lavfi -i color=red:s=64x64:d=2 {X264} two.mp4"));
    let id = sandbox.analyze("one.mp4").video_id;
    let long = "x".repeat(251) + ".mp4";
    for name in [
        "Talk: 100%d 中文.mp4".as_bytes(),
        b"-i.mp4",
        long.as_bytes(),
        b"latin\xe9.mp4",
        b"new\nline \x1b[2J.mp4",
        b"a/clip.mp4",
        b"wrong.txt",
        b"http:/x.mp4",
    ] {
        sandbox.write(OsStr::from_bytes(name), sandbox.read("one.mp4"));
        assert_eq!(sandbox.analyze(OsStr::from_bytes(name)).video_id, id);
        assert!(
            !sandbox.timeline().contains('\x1b') && sandbox.timeline().lines().nth(1).unwrap().starts_with("Covered")
        );
    }
    for name in ["b/clip.mp4", "a/clip.mp4"] {
        sandbox.write(name, sandbox.read("two.mp4"));
        assert_near(sandbox.analyze(name).duration, 2.0, 0.0);
    }
}

#[test]
fn three_hours_are_covered_to_the_end() {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    sandbox.ffmpeg(&format!(
        "-f lavfi -i color=gray:s=128x72:r=1:d=10800 -itsoffset 10790 -i s.wav {X264} -c:a flac long.mkv"
    ));
    let record = sandbox.analyze("long.mkv");
    assert_sentence_at(&record, 10_790.0);
    assert!(record.frames[0].as_ms() < 900_000 && record.frames[23].as_ms() > 9_900_000, "{:?}", record.frames);
    assert!(sandbox.timeline().contains("2:59:50 said"));
}

#[test]
fn bad_input_gets_one_sentence_and_a_stable_code() {
    let sandbox = Sandbox::with_base();
    sandbox.write("empty.mp4", "");
    sandbox.write("page.mp4", "<!doctype html><title>Not found</title>");
    sandbox.write("captions.srt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n");
    sandbox.write("list.mp4", "ffconcat version 1.0\nfile base.mp4\n");
    sandbox.write("playlist.mp4", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\nbase.mp4\n#EXT-X-ENDLIST\n");
    sandbox.ffmpeg("-i base.mp4 -frames:v 1 photo.png");
    sandbox.ffmpeg(&format!("-f lavfi -i color=s=16x16:r=1/600:d=46800 {X264} day.mkv"));
    sandbox.ffmpeg("-f lavfi -i color=s=9000x4400 -frames:v 1 -c:v mjpeg wall.avi");
    sandbox.ffmpeg("-i base.mp4 -an -c:v mpeg4 -vtag ZZZZ -strict -2 -t 1 alien.avi");
    rustix::fs::mkfifoat(rustix::fs::CWD, sandbox.path("pipe.mp4"), rustix::fs::Mode::RWXU).unwrap();
    for (name, code) in [
        ("missing.mp4", "not_found"),
        ("/", "not_a_file"),
        ("pipe.mp4", "not_a_file"),
        ("empty.mp4", "empty_file"),
        ("page.mp4", "not_media"),
        ("captions.srt", "not_media"),
        ("list.mp4", "not_media"),
        ("playlist.mp4", "not_media"),
        ("photo.png", "not_media"),
        ("alien.avi", "unsupported_codec"),
        ("day.mkv", "resource_limit"),
        ("wall.avi", "resource_limit"),
        ("https://video.invalid/watch", "unsupported_platform"),
    ] {
        assert_eq!(failure_code(&mut sandbox.command(&["analyze", name])), code, "{name}");
    }
    let output = sandbox.command(&["analyze", "--json", "empty.mp4"]).output().unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["error"]["code"], "empty_file");
}

#[test]
fn a_picture_that_cannot_be_decoded_is_a_failure_and_not_an_empty_screen() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -c:v mpeg4 -vtag ZZZZ -strict -2 alien.avi");
    let output = sandbox.command(&["analyze", "alien.avi"]).output().unwrap();
    let timeline = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(timeline.contains("screen text FAILED for 0:00-0:12") && timeline.contains("blue room"), "{timeline}");
}
