//! `audio`.

use engine::Charted;
use evidence::acoustics::{Side, Tone, View, decibels};
use evidence::coverage::list;
use evidence::record::Warning;
use evidence::{Fault, Time, asked};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Answer;
use crate::arguments::given;
use crate::call::Call;
use crate::reply::{Reply, rounded};

const USUAL: Time = Time::secs(10);
const LONGEST: Time = Time::secs(15);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audio {
    /// Default: the last video used.
    #[serde(alias = "job_id", alias = "analysis_id")]
    video_id: Option<String>,
    /// The start, in seconds. Default 0.
    time: Option<f64>,
    /// Default 10, at most 15.
    seconds: Option<f64>,
    /// Default all, on one page.
    #[schemars(extend("enum" = View::NAMES))]
    view: Option<String>,
    /// From 1, as workspace lists them.
    sound_track: Option<usize>,
}

impl Answer for Audio {
    const NAME: &str = "audio";
    const TITLE: &str = "Measure the sound";
    const DESCRIPTION: &str = "Measures a few seconds of sound, for left and right: level in dBFS, the strongest \
        frequency and its note, `steady_tones` (a hum or whine, even under speech), and silent spans. Quote the numbers; \
        the chart only illustrates them. In a script, pass the image block to image().";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (view, video, mut notes) =
            (given(&self.view)?.unwrap_or_default(), call.video(&self.video_id)?, Vec::new());
        let span =
            asked::span(self.time.unwrap_or(0.0), self.seconds, [USUAL, LONGEST], video.probe.duration, &mut notes)?;
        let Charted { acoustics, png } = call.client().chart(video.id.clone(), span, self.sound_track, view)?;
        let mut reply = Reply::new(Some(&video.id));
        if acoustics.channels > 2 {
            notes.push(format!("The {} channels were mixed down to left and right.", acoustics.channels));
        }
        if !acoustics.damaged.is_empty() {
            reply.warn(&[Warning::new(
                "sound_damaged",
                format!("The sound is damaged at {}, and reads as silence there.", list(&acoustics.damaged)),
            )]);
        }
        reply.note(&notes);
        let views = Vec::from_iter(
            View::NAMES[1..].iter().copied().filter(|name| view == View::All || *name == view.to_string()),
        );
        reply.set(json!({
            "title": video.title,
            "range": [span.start, span.end],
            "duration": video.probe.duration,
            "sample_rate": acoustics.sample_rate,
            "channels": acoustics.channels,
            "mono": acoustics.channels == 1,
            "fft_size": acoustics.fft_size,
            "resolution_hz": rounded(acoustics.resolution_hz(), 2),
            "period_ms": rounded(1000.0 / acoustics.resolution_hz(), 1),
            "images": views,
            "silent_spans": Vec::from_iter(acoustics.silences.iter().map(|span| [span.start, span.end])),
            "left": numbers(&acoustics.sides[0]),
            "right": numbers(&acoustics.sides[1]),
        }));
        reply.show(&format!("Charts of {span}, left above right: {}.", views.join(", ")), "image/png", &[png]);
        Ok(reply)
    }
}

fn numbers(side: &Side) -> Value {
    let db = |level: f32| rounded(level, 1);
    let strongest = |tone: Tone| {
        let (note, cents) = tone.note();
        json!({
            "peak_freq_hz": rounded(tone.hertz, 1),
            "amplitude": rounded(tone.amplitude, 4),
            "note": note,
            "cents": rounded(cents, 1),
        })
    };
    let steady = |tone: &Tone| json!({"hz": rounded(tone.hertz, 1), "dbfs": db(decibels(tone.amplitude))});
    let point = |&(at, hertz): &(Time, f32)| json!([rounded(at.as_secs_f64() as f32, 2), hertz.round() as u32]);
    json!({
        "silent": side.silent,
        "level": {
            "db": db(side.mean_db),
            "min": db(side.min_db),
            "max": db(side.max_db),
            "mean": db(side.mean_db),
            "peak_dbfs": db(side.peak_db),
        },
        "spectrum": side.strongest.map(strongest),
        "steady_tones": Vec::from_iter(side.steady.iter().map(steady)),
        "wave": {
            "t0": side.excerpt.start,
            "ms": side.excerpt.length().as_ms(),
            "peak": rounded(side.wave_peak, 4),
            "rms": rounded(side.wave_rms, 4),
        },
        "peak_freq_track": Vec::from_iter(side.track.iter().map(point)),
    })
}
