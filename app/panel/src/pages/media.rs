//! A video's pictures, and its own bytes for the browser to play.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use engine::FramesAsked;
use evidence::asked::{self, Pick, Quality};
use evidence::{Code, Time};
use http::StatusCode;
use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};

use crate::visit::Visit;
use crate::{Panel, Result, streaming};

/// For one answer. A paused player stops reading, and would hold a thread.
const LONGEST_RANGE: u64 = 4 << 20;

fn jpeg(bytes: Vec<u8>, caching: &'static str) -> Response {
    ([(CONTENT_TYPE, "image/jpeg"), (CACHE_CONTROL, caching)], bytes).into_response()
}

pub fn cover(panel: &Panel, visit: Visit) -> Result<Response> {
    Ok(jpeg(panel.client.cover(visit.video())?.into_vec(), "private, max-age=3600"))
}

pub fn sheet(panel: &Panel, visit: Visit) -> Result<Response> {
    let page = super::video::analysis(panel, &visit)?
        .and_then(|analysis| analysis.sheets.into_iter().nth(visit.page_number() - 1));
    page.map(|page| jpeg(page.into_vec(), "no-store")).ok_or_else(|| Code::NotFound.because("There is no such sheet."))
}

pub fn frame(panel: &Panel, visit: Visit) -> Result<Response> {
    let (video, at) =
        (panel.client.describe(engine::Caller::Owner, visit.video())?, visit.field("t").parse().unwrap_or(0.0));
    let span = asked::span(at, None, [Time::secs(1); 2], video.probe.duration, &mut Vec::new())?;
    let asked = FramesAsked { video: video.id, span, count: 1, pick: Pick::Even, crop: None, quality: Quality::High };
    Ok(jpeg(panel.client.frames(asked)?.jpeg.into_vec(), "private, max-age=3600"))
}

/// Browsers tell the container from the bytes, so one type serves for all.
pub fn file(panel: &Arc<Panel>, visit: Visit, request: Request) -> Result<Response> {
    let (client, video) = (panel.client.clone(), visit.video());
    let length = client.file_bytes(video.clone(), 0..0)?.1;
    let asked = request.headers().get(RANGE).and_then(|range| range_in(range.to_str().ok()?, length));
    if asked.as_ref().is_some_and(Range::is_empty) {
        return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, format!("bytes */{length}"))]).into_response());
    }
    let mut left = asked.clone().unwrap_or(0..length);
    let headers = [
        (CONTENT_TYPE, "video/mp4".to_owned()),
        (ACCEPT_RANGES, "bytes".to_owned()),
        (CONTENT_LENGTH, (left.end - left.start).to_string()),
    ];
    let body = streaming::body(move |out| {
        while let bytes @ [_, ..] =
            client.file_bytes(video.clone(), left.clone()).map_err(io::Error::other)?.0.as_slice()
        {
            out.write_all(bytes)?;
            left.start += bytes.len() as u64;
        }
        Ok(())
    });
    Ok(match asked {
        Some(Range { start, end }) => (
            StatusCode::PARTIAL_CONTENT,
            [(CONTENT_RANGE, format!("bytes {start}-{}/{length}", end - 1))],
            headers,
            body,
        )
            .into_response(),
        None => (headers, body).into_response(),
    })
}

/// None for a header that is to be ignored.
fn range_in(header: &str, length: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", last_bytes) => length.saturating_sub(last_bytes.parse().ok()?)..length,
        (first, "") => first.parse().ok().map(|first: u64| first..length.min(first.saturating_add(LONGEST_RANGE)))?,
        (first, last) => first.parse().ok()?..length.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_range_is_read_in_each_of_its_forms_and_kept_within_the_file() {
        let ranges = ["bytes=0-1", "bytes=90-", "bytes=-30", "bytes=50-999", "bytes=0-1,5-6", "lines=1-2"]
            .map(|text| super::range_in(text, 100));
        assert_eq!(ranges, [Some(0..2), Some(90..100), Some(70..100), Some(50..100), None, None]);
        assert!(super::range_in("bytes=100-", 100).unwrap().is_empty());
    }
}
