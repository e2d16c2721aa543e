//! `video`.

use engine::FramesAsked;
use evidence::asked::{self, Pick, Quality};
use evidence::coverage::list;
use evidence::matching::one_line;
use evidence::record::{Warning, link_to};
use evidence::{Fault, Time};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::Answer;
use crate::arguments::{filled, given};
use crate::call::Call;
use crate::reply::{QUOTED, Reply, tiles};

const LONGEST: Time = Time::secs(900);
const MOST_FRAMES: i64 = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Video {
    /// Default: the last video used.
    #[serde(alias = "job_id", alias = "analysis_id")]
    video_id: Option<String>,
    /// The start, in seconds. Default 0.
    time: Option<f64>,
    /// The span of a grid. Default and most: 900.
    seconds: Option<f64>,
    /// Frames, 1 to 30. Default 15. With 1, the frame at `time`.
    quantity: Option<i64>,
    /// scene (default): frames that differ. even: evenly spaced.
    #[schemars(extend("enum" = Pick::NAMES))]
    pick: Option<String>,
    /// WxH+X+Y in the video's pixels, such as 640x120+0+600.
    crop: Option<String>,
    /// The picture's size. Default medium.
    #[schemars(extend("enum" = Quality::NAMES))]
    quality: Option<String>,
}

impl Answer for Video {
    const NAME: &str = "video";
    const TITLE: &str = "Look at frames";
    const DESCRIPTION: &str = "One frame, or a grid of frames labelled with their true times, as an image. For small \
        print or exact code, take one frame with a crop. Infer nothing about the time between frames. In a script, pass \
        the image block to image() and print only the text blocks.";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (pick, quality) = (given(&self.pick)?.unwrap_or_default(), given(&self.quality)?.unwrap_or_default());
        let (crop, video, mut notes) = (given(&self.crop)?, call.video(&self.video_id)?, Vec::new());
        let wanted = self.quantity.unwrap_or(15);
        let count = wanted.clamp(1, MOST_FRAMES) as usize;
        if count as i64 != wanted {
            notes.push(format!("quantity was changed from {wanted} to {count}; it may be 1 to {MOST_FRAMES}."));
        }
        let seconds = if count == 1 { Some(0.001) } else { self.seconds };
        let span = asked::span(self.time.unwrap_or(0.0), seconds, [LONGEST; 2], video.probe.duration, &mut notes)?;
        let pictured =
            call.client().frames(FramesAsked { video: video.id.clone(), span, count, pick, crop, quality })?;
        let mut reply = Reply::new(Some(&video.id));
        let times = &pictured.times;
        if times.windows(2).any(|pair| pair[0] == pair[1]) {
            notes.push("Tiles with the same time are one frame: the video has no other there.".to_owned());
        }
        if times[0].distance(span.start) > Time::secs(1) && (count == 1 || times[0] < span.start) {
            notes.push(format!(
                "The video has no frame of its own at {} s, so the one from {} s is given.",
                span.start.as_secs_f64(),
                times[0].as_secs_f64()
            ));
        }
        if !pictured.damaged.is_empty() {
            reply.warn(&[Warning::new(
                "picture_damaged",
                format!("The picture is damaged at {}.", list(&pictured.damaged)),
            )]);
        }
        reply.note(&notes);
        reply.set(json!({
            "title": video.title,
            "duration": video.probe.duration,
            "crop": filled(&self.crop),
            "quality": quality,
        }));
        let cell = [pictured.cell.width, pictured.cell.height];
        if count > 1 {
            let grid = [pictured.columns, (count as u32).div_ceil(pictured.columns)];
            reply.set(json!({
                "mode": "sheet",
                "frames": count,
                "range": [span.start, span.end],
                "grid": grid,
                "cellSize": cell,
            }));
            reply.set(json!({"timeline": times, "sheetKB": pictured.jpeg.len().div_ceil(1024)}));
            reply.show(
                &(tiles(times) + "\nget_video_window gives the text on screen as text."),
                "image/jpeg",
                &[pictured.jpeg],
            );
            return Ok(reply);
        }
        reply.set(json!({"mode": "single", "t": times[0], "size": cell, "link": link_to(&video.link, times[0])}));
        reply.show(&format!("The frame at {:.1}.", times[0]), "image/jpeg", &[pictured.jpeg]);
        reply.text = match &pictured.text {
            None => "Its text has not been read; get_video_window reads it.\n".to_owned(),
            Some(rows) if rows.is_empty() => "No text was found on it.\n".to_owned(),
            Some(_) => format!("{QUOTED} Text on it:\n"),
        };
        for row in pictured.text.iter().flatten() {
            if row.len() * 2 > reply.room() {
                reply.text += "The rest is left out; get_video_window has it all.\n";
                break;
            }
            reply.text += &format!("  > {}\n", one_line(row));
        }
        Ok(reply)
    }
}
