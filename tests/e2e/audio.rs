//! The `audio` tool's calibration.

use serde_json::json;

use crate::client::*;
use crate::support::*;

/// Each channel's samples as an expression of `t`.
fn measure(channels: &str, arguments: serde_json::Value) -> Reply {
    let sandbox = Sandbox::new();
    sandbox.ffmpeg(&format!("-f lavfi -i aevalsrc='{channels}':s=44100:d=20 -c:a pcm_s16le sound.wav"));
    let mut client = sandbox.client();
    client.open("sound.wav");
    client.call("audio", arguments)
}

#[test]
fn a_full_scale_sine_reads_as_the_calibration_says() {
    let reply = measure("sin(2*PI*1000*t)", json!({}));
    let head = &reply.head;
    assert_eq!(
        (&head["mono"], &head["fft_size"], &head["resolution_hz"], &head["period_ms"]),
        (&json!(true), &json!(4096), &json!(10.77), &json!(92.9))
    );
    assert_eq!((&head["left"], &head["range"]), (&head["right"], &json!([0.0, 10.0])));
    let side = &head["left"];
    assert_eq!(side["level"], json!({"db": -3.0, "min": -3.0, "max": -3.0, "mean": -3.0, "peak_dbfs": 0.0}));
    assert_eq!(side["spectrum"]["note"], "B5");
    assert_about(&side["spectrum"]["amplitude"], 1.0, 0.005);
    assert_about(&side["spectrum"]["cents"], 21.3, 0.3);
    assert_about(&side["wave"]["rms"], 0.707, 0.002);
    let track = side["peak_freq_track"].as_array().unwrap();
    assert!((60..=120).contains(&track.len()) && track.iter().all(|point| point[1] == 1000));
    assert_eq!(reply.picture().dimensions(), (1536, 1024));
}

#[test]
fn a_square_waves_fundamental_reads_above_full_scale() {
    assert_about(&measure("sgn(sin(2*PI*440*t))", json!({})).head["left"]["spectrum"]["amplitude"], 1.27, 0.01);
}

#[test]
fn left_is_drawn_above_right_with_no_crosstalk() {
    let reply = measure("0.5*sin(2*PI*440*t)|0.5*sin(2*PI*3000*t)", json!({"view": "spectrogram"}));
    for (side, note, hertz) in [("left", "A4", 440.0), ("right", "F#7", 3000.0)] {
        assert_eq!(reply.head[side]["spectrum"]["note"], note);
        assert_eq!(reply.head[side]["steady_tones"].as_array().unwrap().len(), 1, "{}", reply.head[side]);
        assert_about(&reply.head[side]["steady_tones"][0]["hz"], hertz, 0.1);
        assert_about(&reply.head[side]["steady_tones"][0]["dbfs"], -6.0, 0.1);
    }
    // The axis is logarithmic from 20 Hz to 22,050, between pixels 64 and 998.
    let picture = reply.picture();
    for (y, hertz) in [(250, 440.0), (760, 3000.0)] {
        let brightness = |x: u32| picture.get_pixel(x, y).0.iter().map(|&level| u32::from(level)).sum::<u32>();
        let x = (64..998).max_by_key(|&x| brightness(x - 2) + brightness(x) + brightness(x + 2)).unwrap();
        assert_about(&json!(20.0 * 1102.5f64.powf(f64::from(x - 64) / 934.0)), hertz, hertz * 0.03);
    }
}

#[test]
fn silence_is_named_and_the_mean_is_of_power() {
    let reply = measure("sin(2*PI*1000*t)*not(between(t,4,9))|0", json!({"time": 2, "seconds": 10}));
    assert_eq!((&reply.head["silent_spans"], &reply.head["right"]["silent"]), (&json!([[4.0, 9.0]]), &json!(true)));
    assert!(reply.head["right"]["spectrum"].is_null() && reply.head["left"]["silent"] == false);
    assert_eq!(
        (&reply.head["left"]["level"]["mean"], &reply.head["left"]["level"]["min"]),
        (&json!(-6.0), &json!(-90.3))
    );
}

#[test]
fn loud_noise_fits_a_reply_and_a_span_is_cut_only_with_a_note() {
    let noise = "random(0)*2-1|random(1)*2-1";
    let long = measure(noise, json!({"time": -1, "seconds": 60, "view": "spectrogram"}));
    assert!(
        long.head["range"] == json!([0.0, 15.0]) && long.note().contains("moved") && long.note().contains("at most 15"),
        "{}",
        long.head
    );
    assert_eq!(long.head["left"]["steady_tones"], json!([]));
    let short = measure(noise, json!({"time": 19.999, "seconds": 1}));
    assert!(
        short.head["fft_size"] == 44 && short.note().contains("end of the video") && short.images.len() == 1,
        "{}",
        short.head
    );
}
