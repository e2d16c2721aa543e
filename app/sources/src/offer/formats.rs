//! Chooses among a video's streams by their properties, since their ids are not stable.

use std::cmp::Reverse;

use evidence::{Probe, Size};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{items, text};
use crate::link::{Site, plain_host};
use crate::net::Hosts;
use crate::ytdlp::Answer;

/// Cheapest to decode first.
const CODECS: [&[&str]; 3] = [&["avc", "h264"], &["hev", "hvc", "h265"], &["av01"]];
/// In kbit/s.
const ENOUGH_FOR_SPEECH: f64 = 45.0;
const HEADERS: [&str; 4] = ["User-Agent", "Referer", "Accept", "Accept-Language"];

/// One of a video's streams, in a way that outlasts its address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wanted {
    /// By its short side.
    Picture(u32),
    Sound,
}

#[derive(Clone, Debug)]
pub struct Format {
    pub id: String,
    /// Zero if it is unknown.
    pub size: Size,
    pub language: Option<String>,
    /// The same file on several hosts, best first.
    pub urls: Vec<Url>,
    pub headers: Vec<(String, String)>,
    /// In Unix seconds. YouTube refuses until then, while an advert would play.
    pub available_at: i64,
}

#[derive(Debug)]
pub struct Formats {
    /// The best of each size, smallest first.
    pub pictures: Vec<Format>,
    pub sound: Option<Format>,
    /// There is no stream of sound alone, and the pictures have it.
    pub is_muxed: bool,
}

impl Format {
    pub fn side(&self) -> u32 {
        self.size.width.min(self.size.height)
    }
}

impl Formats {
    /// None if there is nothing that can be fetched.
    pub fn read(site: Site, answer: &Answer, hosts: &Hosts) -> Option<Self> {
        // On other sites yt-dlp does the fetching, so any form will do that it needs no other program for.
        let is_fetchable = |raw: &&Value| match (site, raw["protocol"].as_str().unwrap_or_default()) {
            _ if raw["has_drm"] == true || raw["format_id"].as_str().is_none_or(|id| id.ends_with("-sr")) => false,
            (Site::Other, protocol) => ["https", "m3u8_native", "http_dash_segments"].contains(&protocol),
            (_, protocol) => protocol == "https" && (raw["ext"] == "mp4" || raw["ext"] == "m4a"),
        };
        let all = || items(&answer.json["formats"]).filter(is_fetchable);
        let has = |raw: &Value, codec: &str| raw[codec] != "none";
        // This is how yt-dlp marks a stream that is far shorter than its video.
        let is_cut = |raw: &Value| site == Site::YouTube && raw["preference"] == -10;
        let whole = Vec::from_iter(all().filter(|raw| !is_cut(raw)).map(|raw| has(raw, "vcodec")));
        let all = all().filter(|raw| !is_cut(raw) || !whole.contains(&has(raw, "vcodec")));
        let all = Vec::from_iter(all.filter_map(|raw| Some((raw, format(raw, site, answer, hosts)?))));
        let sounds = all.iter().filter(|(raw, _)| !has(raw, "vcodec") && has(raw, "acodec"));
        let sound = sounds.min_by_key(|(raw, _)| sound_cost(raw)).map(|(_, format)| format.clone());
        let pictures = |with_sound: bool| {
            let mut pictures = Vec::from_iter(all.iter().filter(|(raw, format)| {
                has(raw, "vcodec") && has(raw, "acodec") == with_sound && format.size.area() <= Probe::LARGEST.area()
            }));
            pictures.sort_by_key(|(raw, format)| (format.side(), picture_cost(raw)));
            pictures.dedup_by_key(|(_, format)| format.side());
            Vec::from_iter(pictures.into_iter().map(|(_, format)| format.clone()))
        };
        let (alone, muxed) = (pictures(false), pictures(true));
        let formats = match !muxed.is_empty() && (alone.is_empty() || sound.is_none()) {
            true => Self { pictures: muxed, sound: None, is_muxed: true },
            false => Self { pictures: alone, sound, is_muxed: false },
        };
        // A video whose picture cannot be had is not passed off as a sound recording.
        let has_picture =
            items(&answer.json["formats"]).any(|raw| raw["vcodec"].as_str().is_some_and(|codec| codec != "none"));
        (!formats.pictures.is_empty() || (formats.sound.is_some() && !has_picture)).then_some(formats)
    }

    pub fn choose(&self, wanted: Wanted) -> Option<&Format> {
        match wanted {
            Wanted::Picture(most) => {
                self.pictures.iter().rfind(|format| format.side() <= most).or(self.pictures.first())
            }
            Wanted::Sound => self.sound.as_ref(),
        }
    }

    pub(super) fn language(&self) -> Option<String> {
        self.sound.as_ref().or(self.pictures.first())?.language.clone()
    }

    /// In Unix seconds.
    pub(super) fn expiry(&self) -> Option<i64> {
        let parameters =
            self.pictures.iter().chain(&self.sound).flat_map(|format| &format.urls).flat_map(Url::query_pairs);
        parameters
            .filter(|(name, _)| name == "expire" || name == "deadline")
            .filter_map(|(_, at)| at.parse().ok())
            .min()
    }
}

fn format(raw: &Value, site: Site, answer: &Answer, hosts: &Hosts) -> Option<Format> {
    // yt-dlp drops Bilibili's backup addresses, and the main one is often a stranger's machine on an odd port.
    let lists = ["playurl", "playinfo"].into_iter().map(|name| &answer.page(name)["dash"]);
    let listed = lists
        .flat_map(|dash| items(&dash["video"]).chain(items(&dash["audio"])))
        .find(|entry| entry["baseUrl"] == raw["url"]);
    let addresses = [&raw["url"]].into_iter().chain(listed.into_iter().flat_map(|entry| items(&entry["backupUrl"])));
    let mut urls = Vec::from_iter(addresses.filter_map(|address| Url::parse(address.as_str()?).ok()));
    urls.retain(|url| site == Site::Other || plain_host(url).is_ok_and(|host| hosts.allows(host)));
    urls.sort_by_key(|url| url.host_str().is_some_and(|host| host.contains(".mcdn.")));
    let side = |name: &str| raw[name].as_f64().unwrap_or_default() as u32;
    // Some sites give only the height.
    let size = Size::new(if side("width") > 0 { side("width") } else { side("height") }, side("height"));
    let header = |name: &&str| Some(((*name).to_owned(), text(&raw["http_headers"][name], 500)?));
    let sent = answer.json["http_headers"]["Referer"].as_str().filter(|_| raw["http_headers"]["Referer"].is_null());
    Some(Format {
        id: raw["format_id"].as_str()?.to_owned(),
        size,
        language: text(&raw["language"], 35),
        urls: Some(urls).filter(|urls| !urls.is_empty())?,
        headers: HEADERS.iter().filter_map(header).chain(sent.map(|page| ("Referer".into(), page.into()))).collect(),
        available_at: raw["available_at"].as_f64().unwrap_or_default().ceil() as i64,
    })
}

fn picture_cost(raw: &Value) -> impl Ord + use<> {
    let codec = raw["vcodec"].as_str().unwrap_or_default();
    let rank = CODECS.iter().position(|names| names.iter().any(|name| codec.starts_with(name))).unwrap_or(CODECS.len());
    let is_hdr = raw["dynamic_range"].as_str().is_some_and(|range| range != "SDR");
    (Reverse(preference(raw)), is_hdr, rank, raw["fps"].as_f64().unwrap_or_default() as u32, Reverse(rate(raw) as u32))
}

/// The original track before any dub, which may be the default; then the smallest that serves.
fn sound_cost(raw: &Value) -> impl Ord + use<> {
    let is_levelled = raw["format_id"].as_str().is_some_and(|id| id.contains("-drc"));
    let is_aac = raw["acodec"].as_str().is_some_and(|codec| codec.starts_with("mp4a"));
    let distance = (rate(raw) - ENOUGH_FOR_SPEECH).abs() as u32;
    (Reverse(preference(raw)), !is_aac, is_levelled, rate(raw) < ENOUGH_FOR_SPEECH, distance)
}

fn preference(raw: &Value) -> i64 {
    raw["language_preference"].as_i64().unwrap_or(-1)
}

fn rate(raw: &Value) -> f64 {
    raw["tbr"].as_f64().or(raw["abr"].as_f64()).unwrap_or_default()
}
