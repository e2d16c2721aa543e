//! `video` and `get_video_window`: looking at a video that has not been analysed, and at one that has.

use serde_json::{Value, json};

use crate::client::*;
use crate::scene::*;
use crate::support::*;

fn times(list: &Value) -> Vec<f64> {
    list.as_array().unwrap_or_else(|| panic!("{list}")).iter().map(|time| time.as_f64().unwrap()).collect()
}

#[test]
fn a_grid_has_exactly_the_frames_asked_for_within_the_size_of_its_quality() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i testsrc2=s=1920x1080:r=5:d=12 {X264} clip.mp4"));
    let mut client = sandbox.client();
    client.open("clip.mp4");
    for (quantity, pick, quality, side) in
        [(12, "scene", "low", 512), (7, "even", "medium", 1024), (30, "scene", "high", 1536), (2, "scene", "max", 2048)]
    {
        let reply = client.call("video", json!({"quantity": quantity, "pick": pick, "quality": quality}));
        let ((width, height), times) = (reply.picture().dimensions(), times(&reply.head["timeline"]));
        assert!(
            times.len() == quantity && times.is_sorted_by(|a, b| a < b) && reply.note().is_empty(),
            "{}",
            reply.head
        );
        assert!(
            (side * side / 2..=side * side).contains(&(width * height))
                && (width.max(height) <= 1568 || quality == "max")
        );
    }
    assert_eq!(
        times(&client.call("video", json!({"time": 2, "seconds": 8, "quantity": 5, "pick": "even"})).head["timeline"]),
        [2.0, 3.8, 5.8, 7.8, 9.8]
    );
    assert_eq!(client.call("video", json!({"quantity": 4, "crop": "1920x160+0+900"})).head["grid"], json!([1, 4]));
    assert_eq!(client.call("video", json!({"quantity": 1, "quality": "max"})).picture().dimensions(), (1920, 1080));

    let many = client.call("video", json!({"quantity": 99, "seconds": 1}));
    assert!(
        times(&many.head["timeline"]).len() == 30
            && many.note().contains("from 99 to 30")
            && many.note().contains("one frame")
    );
}

#[test]
fn a_scene_grid_shows_each_shot_and_no_black_whether_or_not_it_has_been_watched() {
    let sandbox = Sandbox::new();
    let shot = |source: &str, seconds: u32| format!("-f lavfi -i {source}s=320x180:r=10:d={seconds}");
    let shots = [shot("color=black:", 10), shot("smptebars=", 34), shot("rgbtestsrc=", 8), shot("yuvtestsrc=", 8)];
    sandbox.ffmpeg(&format!("{} -filter_complex concat=n=4 {X264} shots.mp4", shots.join(" ")));
    let mut client = sandbox.client();
    client.open("shots.mp4");
    for _ in 0..2 {
        let times = times(&client.call("video", json!({"quantity": 3})).head["timeline"]);
        assert!((10.0..44.0).contains(&times[0]) && (44.0..52.0).contains(&times[1]) && times[2] >= 52.0, "{times:?}");
        client.call(START, json!({"url": "shots.mp4"}));
    }
}

#[test]
fn listed_and_burnt_in_times_agree_within_a_frame() {
    let sandbox = Sandbox::new();
    // Each frame's brightness tells its number, which a picture can be checked for without reading it.
    let counting = "color=s=320x180:r=25:d=8,geq=lum=16+N:cb=128:cr=128";
    sandbox.ffmpeg(&format!("-f lavfi -i {counting} {X264} -crf 1 -g 60 count.mp4"));
    sandbox.ffmpeg("-i count.mp4 -c copy -output_ts_offset 600 count.ts");
    sandbox.ffmpeg(&format!("-i count.mp4 -vf select='gte(t,4)+not(mod(n,25))' -fps_mode vfr {X264} -crf 1 vfr.mp4"));
    let burnt_in = |level: u8| f64::from(level) * 219.0 / 255.0 / 25.0;
    let mut client = sandbox.client();
    for (name, expected) in [("count.mp4", 3.48), ("count.ts", 3.48), ("vfr.mp4", 3.0)] {
        client.open(name);
        let single = client.call("video", json!({"time": 3.5, "quantity": 1}));
        assert_eq!(single.head["t"], expected, "{name}");
        assert_about(&single.head["t"], burnt_in(colour(&single.picture(), 0.5, 0.5)[1]), 0.06);
        for pick in ["even", "scene"] {
            let grid = client.call("video", json!({"quantity": 9, "pick": pick}));
            let (picture, shape) = (grid.picture(), times(&grid.head["grid"]));
            for (index, at) in times(&grid.head["timeline"]).into_iter().enumerate() {
                let (column, row) = (index as f64 % shape[0], (index as f64 / shape[0]).floor());
                let level = colour(&picture, ((column + 0.5) / shape[0]) as f32, ((row + 0.4) / shape[1]) as f32)[1];
                assert_about(&json!(at), burnt_in(level), 0.06);
                assert!(grid.text.contains(&format!("#{} 0:{:04.1}", index + 1, at + 1e-6)), "{}", grid.text);
            }
        }
    }
}

#[test]
fn a_crop_is_in_displayed_pixels_and_is_not_enlarged() {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i color=blue:s=640x360:d=1,drawbox=0:0:100:60:red:t=fill {X264} plain.mp4"));
    sandbox.ffmpeg("-i plain.mp4 -vf scale=320:360,setsar=2 narrow.mp4");
    let mut client = sandbox.client();
    for name in ["plain.mp4", "narrow.mp4"] {
        assert_eq!(client.open(name).head["size"], json!([640, 360]));
        let part = client.call("video", json!({"quantity": 1, "crop": "100x60+50+30"})).picture();
        assert_eq!(part.dimensions(), (100, 60));
        for (x, y, expected) in [(0.4, 0.4, [255, 0, 0]), (0.6, 0.4, [0, 0, 255]), (0.4, 0.65, [0, 0, 255])] {
            assert!(is_like(colour(&part, x, y), expected, 40), "{name} at {x}, {y}");
        }
    }
}

/// Two minutes with a slide and a sentence in each half.
fn talk() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.say("s.wav", SENTENCE);
    let slide = |start: f64, words: &str| text(start, start + 60.0, words, &format!(r"{INK}\pos(100,300)"));
    sandbox.scene("color=0xF4F1EA:s=1280x720:r=5", 120.0, &[slide(0.0, "First half"), slide(60.0, "Second half")], "");
    sandbox.ffmpeg("-i scene.mp4 -i s.wav -filter_complex [1]asplit[a][b];[a]adelay=10000[x];[b]adelay=100000[y];[x][y]amix,apad=whole_dur=120 -c:v copy -t 120 talk.mp4");
    sandbox
}

#[test]
fn a_window_examines_only_its_span_and_the_analysis_comes_out_the_same() {
    let sandbox = talk();
    let mut client = sandbox.client();
    client.open("talk.mp4");
    let window = client.call(WINDOW, json!({"start_seconds": 95, "end_seconds": 500, "question": "Which room?"}));
    assert!(
        window.row("blue room").starts_with("1:40.")
            && window.row("Second half").contains("shown")
            && !window.text.contains("First")
    );
    assert!(
        window.note().contains("cut at the end")
            && window.head["relevant_evidence"][0].as_str().unwrap().contains("blue room")
    );
    assert!(
        times(&window.head["frame_timestamps"]).iter().all(|at| (95.0..120.0).contains(at)) && window.images.len() == 1
    );
    let unread = client.call("workspace", json!({"action": "list"})).each("videos", "unread");
    assert_eq!(unread, ["speech not read for 0:00-1:33; screen text not read for 0:00-1:30"]);
    assert_eq!(client.call(GET, json!({})).code(), "not_found");
    assert!(client.call("video", json!({"time": 100, "quantity": 1})).text.contains("  > Second half"));
    assert!(client.call("video", json!({"time": 10, "quantity": 1})).text.contains("has not been read"));

    let bare = client.call(
        WINDOW,
        json!({"start_seconds": 5, "end_seconds": 20, "include_frames": false, "include_transcript": false}),
    );
    assert!(
        bare.images.is_empty()
            && bare.row("Covered").contains("speech: not asked for")
            && !bare.text.contains(" said ")
    );
    let after_windows = sandbox.analyze("talk.mp4");
    assert_eq!(after_windows, sandbox.analyze_where("talk.mp4", "DATA", sandbox.path("fresh")));
    client.call(WINDOW, json!({"start_seconds": 0, "end_seconds": 40}));
    client.call("subtitles", json!({"mode": "stt", "language": "de", "seconds": 20}));
    assert_eq!(sandbox.analyze("talk.mp4"), after_windows);

    // What is stored needs no file, and what does need it says so.
    std::fs::remove_file(sandbox.path("talk.mp4")).unwrap();
    drop(client);
    let (mut client, id) = (sandbox.client(), after_windows.video_id);
    let stored = client.call(WINDOW, json!({"video_id": id, "start_seconds": 5, "end_seconds": 20}));
    assert!(
        stored.row("blue room").contains("said")
            && stored.head["warnings"][0].as_str().unwrap().starts_with("sheet_failed")
    );
    assert_eq!(client.call("video", json!({})).code(), "source_unavailable");
}

#[test]
fn a_missing_track_is_an_error_and_not_an_empty_answer() {
    let sandbox = Sandbox::with_base();
    sandbox.ffmpeg("-i base.mp4 -an -c copy mute.mp4");
    let mut client = sandbox.client();
    for (name, calls) in [
        ("mute.mp4", [("audio", json!({})), ("subtitles", json!({"mode": "stt"}))]),
        ("s.wav", [("video", json!({})), ("subtitles", json!({}))]),
    ] {
        client.open(name);
        calls.into_iter().for_each(|(tool, arguments)| {
            assert_eq!(client.call(tool, arguments).code(), "no_track", "{tool} on {name}")
        });
        assert!(
            client
                .call(WINDOW, json!({"start_seconds": 0, "end_seconds": 3}))
                .row("Covered")
                .contains("the file has no")
        );
    }
}
