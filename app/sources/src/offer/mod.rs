//! What a site offers of one video, read from yt-dlp's answer. Every field is optional, and every text untrusted.

mod formats;
mod tracks;

use chrono::{DateTime, NaiveDate, Utc};
use evidence::audience::Comment;
use evidence::matching::one_line;
use evidence::published::{Chapter, Metadata};
use evidence::{Code, Probe, Time};
use serde_json::Value;

pub use formats::{Format, Formats, Wanted};
pub(crate) use tracks::base_language;
pub use tracks::{CaptionOffer, Tracks};

use crate::Result;
use crate::link::{Link, Site, bilibili_id};
use crate::net::Hosts;
use crate::ytdlp::{Answer, sentence};

/// For addresses that do not say when they expire.
const USUAL_LIFE: i64 = 1800;

/// It holds signed addresses, so it is never stored, logged or shown.
pub struct Offer {
    /// With a BV id, whatever was asked for.
    pub link: Link,
    pub metadata: Metadata,
    pub chapters: Vec<Chapter>,
    pub formats: Formats,
    pub tracks: Tracks,
    /// If yt-dlp was asked for them.
    pub comments: Option<Vec<Comment>>,
    /// Bilibili's numbers for the part and for the video.
    pub cid: Option<u64>,
    pub aid: Option<u64>,
    /// In Unix seconds.
    pub(crate) renew_at: i64,
}

impl Offer {
    /// yt-dlp also succeeds with trailers, previews and live streams, which are refused here.
    pub fn read(asked: &Link, answer: &Answer, hosts: &Hosts, with_cookies: bool) -> Result<Self> {
        let info = &answer.json;
        if let Some(code) = obstacle(asked, answer, with_cookies) {
            return Err(sentence(asked.site, code));
        }
        let id = info["id"].as_str().unwrap_or_default();
        let link = match asked.site {
            Site::Bilibili => {
                bilibili_id(id.split('_').next().unwrap_or_default()).map(|id| Link { id, ..asked.clone() })
            }
            _ => Some(asked.clone()),
        };
        let link = link.ok_or_else(|| sentence(asked.site, Code::UnsupportedVideo))?;
        let formats = Formats::read(link.site, answer, hosts).ok_or_else(|| sentence(link.site, Code::NoFormats))?;
        let language = formats.language().or_else(|| text(&info["language"], 35));
        let tracks = Tracks::read(&link, answer, language.as_deref());
        let metadata = Metadata {
            platform: link.platform(),
            video_id: if link.site == Site::Other {
                text(&info["id"], 100).unwrap_or_default()
            } else {
                link.id.clone()
            },
            url: link.url(),
            title: text(&info["title"], 200).unwrap_or_else(|| link.url()),
            channel: text(&info["channel"], 100).or_else(|| text(&info["uploader"], 100)),
            published_at: published_at(info),
            duration_seconds: seconds(&info["duration"]),
            description_snippet: text(&info["description"], 500).unwrap_or_default(),
            language: language.or_else(|| tracks.spoken.clone()),
            part: link.part,
            parts: parts(answer).unwrap_or(link.part),
            view_count: info["view_count"].as_u64(),
            like_count: info["like_count"].as_u64(),
            comment_count: info["comment_count"].as_u64(),
            availability: text(&info["availability"], 20).unwrap_or("public".into()),
        };
        if let Some(long) = metadata.duration_seconds.filter(|&duration| duration > Probe::LONGEST) {
            return Err(Code::ResourceLimit.because(format!("The video lasts {long}, and the limit is 12 hours.")));
        }
        let chapter = |chapter: &Value| {
            let (start, end) = (seconds(&chapter["start_time"])?, seconds(&chapter["end_time"]).unwrap_or_default());
            Some(Chapter { start, end, title: text(&chapter["title"], 120)? })
        };
        let comment = |said: &Value| {
            Comment::new(
                said["text"].as_str().unwrap_or_default(),
                said["like_count"].as_u64(),
                said["is_pinned"] == true,
            )
        };
        let number =
            |value: &Value| value.as_str()?.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
        let now = Utc::now().timestamp();
        let life = formats.expiry().map_or(USUAL_LIFE, |expiry| expiry.saturating_sub(now));
        Ok(Self {
            chapters: items(&info["chapters"]).filter_map(chapter).collect(),
            comments: info["comments"].as_array().map(|all| Comment::top(all.iter().map(comment))),
            cid: number(&info["subtitles"]["danmaku"][0]["url"]),
            aid: number(&info["_old_archive_ids"][0]),
            // With a wrong clock every address would look expired. A 403 renews it then.
            renew_at: now + if life > 0 { life.min(USUAL_LIFE * 12) * 9 / 10 } else { USUAL_LIFE },
            link,
            metadata,
            formats,
            tracks,
        })
    }
}

fn obstacle(asked: &Link, answer: &Answer, with_cookies: bool) -> Option<Code> {
    let info = &answer.json;
    let gate = match info["availability"].as_str() {
        _ if info["age_limit"].as_u64() >= Some(18) => Some(Code::AgeRestricted),
        Some("private") => Some(Code::Private),
        Some("subscriber_only") => Some(Code::MembersOnly),
        Some("premium_only") => Some(Code::Paid),
        Some("needs_auth") => Some(Code::LoginRequired),
        _ => None,
    };
    let whole = seconds(&answer.page("pagelist")[asked.part as usize - 1]["duration"]);
    let is_cut = whole.zip(seconds(&info["duration"])).is_some_and(|(whole, given)| is_preview(given, whole));
    match info["_type"].as_str() {
        _ if !info.is_object() => Some(Code::ExtractorBroken),
        Some("playlist" | "multi_video") => Some(Code::UnsupportedVideo),
        _ if asked.site == Site::YouTube && info["id"] != *asked.id => Some(Code::Paid),
        _ if answer.errors.contains("only the preview will be extracted") => Some(Code::MembersOnly),
        _ if is_cut || answer.page("wbi_v2")["is_ugc_pay_preview"] == true => Some(Code::Paid),
        _ if matches!(info["live_status"].as_str(), Some("is_live" | "is_upcoming" | "post_live")) => Some(Code::Live),
        // With cookies, the site itself has let the owner in.
        _ => gate.filter(|_| !with_cookies),
    }
}

/// Whether what is given is much shorter than the video is said to be.
pub(crate) fn is_preview(given: Time, whole: Time) -> bool {
    whole - given > (whole / 20).max(Time::secs(3))
}

pub(crate) fn parts(answer: &Answer) -> Option<u32> {
    answer.page("pagelist").as_array().map(|parts| parts.len() as u32)
}

pub(crate) fn published_at(info: &Value) -> Option<DateTime<Utc>> {
    let day = || {
        Some(NaiveDate::parse_from_str(info["upload_date"].as_str()?, "%Y%m%d").ok()?.and_hms_opt(0, 0, 0)?.and_utc())
    };
    info["timestamp"].as_f64().and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0)).or_else(day)
}

/// On one line, and cut to so many characters. None if it is empty.
pub(crate) fn text(value: &Value, longest: usize) -> Option<String> {
    let line = one_line(value.as_str()?);
    let text: String = Vec::from_iter(line.split_whitespace()).join(" ").chars().take(longest).collect();
    (!text.is_empty()).then_some(text)
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn seconds(value: &Value) -> Option<Time> {
    value.as_f64().map(Time::from_secs_f64)
}
