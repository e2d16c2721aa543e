//! Reduces whatever people paste to a site, an id, a part and a start. The rest, which often names the sharer, is dropped.

use std::fmt;

use evidence::{Code, Fault, Time};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::Result;
use crate::net::Hosts;

const LONGEST_TEXT: usize = 8192;
const YOUTUBE: [&str; 7] = [
    "youtube.com",
    "www.youtube.com",
    "m.youtube.com",
    "music.youtube.com",
    "youtu.be",
    "youtube-nocookie.com",
    "www.youtube-nocookie.com",
];
const BILIBILI: [&str; 4] = ["bilibili.com", "www.bilibili.com", "m.bilibili.com", "player.bilibili.com"];
pub(crate) const SHORTENERS: [&str; 2] = ["b23.tv", "bili2233.cn"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Site {
    YouTube,
    Bilibili,
    /// One that the owner has named.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Link {
    pub site: Site,
    /// On another site, the page's address.
    pub id: String,
    pub part: u32,
}

#[derive(Debug, PartialEq)]
pub enum Pasted {
    /// With the moment that it points to.
    Video(Link, Option<Time>),
    /// Only its site knows where it leads.
    Short(Url),
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::YouTube => "YouTube",
            Self::Bilibili => "Bilibili",
            Self::Other => "The site",
        })
    }
}

impl Link {
    pub fn url(&self) -> String {
        match self.site {
            Site::YouTube => format!("https://www.youtube.com/watch?v={}", self.id),
            Site::Bilibili => format!("https://www.bilibili.com/video/{}?p={}", self.id, self.part),
            Site::Other => self.id.clone(),
        }
    }

    /// With a number of seconds after it, this opens the video there.
    pub fn moment(&self) -> String {
        self.url() + if self.site == Site::Other { "#t=" } else { "&t=" }
    }

    pub(crate) fn platform(&self) -> String {
        match self.site {
            Site::Other => {
                Url::parse(&self.id).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
            }
            site => site.to_string().to_lowercase(),
        }
    }
}

/// Whether the text holds something that is meant as a link.
pub fn is_link(text: &str) -> bool {
    !addresses(text).is_empty()
}

/// `others` are the further sites that the owner allows.
pub fn parse(text: &str, others: &Hosts) -> Result<Pasted> {
    if text.len() > LONGEST_TEXT {
        return Err(invalid("A link, with any text around it, may have at most 8,192 bytes."));
    }
    let mut found = Vec::from_iter(addresses(text).iter().map(|address| parse_address(address, others)));
    found.dedup();
    match found.pop() {
        Some(only) if found.is_empty() => only,
        Some(_) => Err(invalid("That text holds several links; send one.")),
        None => Err(invalid("That is not a link.")),
    }
}

/// Each with a scheme.
fn addresses(text: &str) -> Vec<String> {
    let text = text.trim().replace("&amp;", "&");
    if bilibili_id(&text).is_some() {
        return vec![format!("https://www.bilibili.com/video/{text}")];
    }
    // Only another site's address can have letters beyond ASCII that matter.
    if let Ok(url) = Url::parse(&text)
        && text.contains("://")
        && !text.contains(char::is_whitespace)
        && !url.host_str().is_some_and(is_known)
    {
        return Vec::from_iter((url.scheme() != "file").then_some(text));
    }
    let ends = |c: char| !c.is_ascii_graphic() || "<>\"'()[]`|".contains(c);
    let words =
        text.split(ends).map(|word| word.trim_end_matches(['.', ',', ';', ':', '!', '?', '*']).replace('\\', ""));
    let address = |word: String| {
        let small = word.to_ascii_lowercase();
        match small.find("https://").or(small.find("http://")) {
            Some(start) => Some(word[start..].to_owned()),
            None => is_known(small.split_once('/')?.0).then(|| format!("https://{word}")),
        }
    };
    words.filter_map(address).collect()
}

fn is_known(host: &str) -> bool {
    YOUTUBE.iter().chain(&BILIBILI).chain(&SHORTENERS).any(|known| *known == host)
}

fn parse_address(address: &str, others: &Hosts) -> Result<Pasted> {
    let mut url = Url::parse(address).map_err(|error| invalid(format!("The link is not valid: {error}.")))?;
    if url.scheme() == "http" {
        let _ = url.set_scheme("https");
    }
    let host = plain_host(&url)?.to_owned();
    let link = match host.as_str() {
        host if YOUTUBE.contains(&host) => youtube(&url)?,
        host if BILIBILI.contains(&host) => bilibili(&url)?,
        host if SHORTENERS.contains(&host) => match bilibili(&url) {
            Ok(link) => link,
            Err(_) => {
                url.set_query(None);
                return Ok(Pasted::Short(url));
            }
        },
        "live.bilibili.com" => {
            return Err(unsupported("That is a live room, which cannot be analysed; send a video's link."));
        }
        host if ["youtube.com", "bilibili.com", "bilibili.tv"].iter().any(|site| Hosts::domain(site).allows(host)) => {
            return Err(unsupported("That page is not one of the site's ordinary videos; send a video's own link."));
        }
        host if others.allows(host) => {
            let mut page = url.clone();
            page.set_fragment(None);
            Link { site: Site::Other, id: page.into(), part: 1 }
        }
        host => {
            return Err(Code::UnsupportedPlatform.because(format!(
                "Only YouTube and Bilibili links are followed; the owner can add {host:?} to the setting extra_sites."
            )));
        }
    };
    Ok(Pasted::Video(link, start(&url)))
}

/// The host of an HTTPS address that names it, and has no port and no password.
pub(crate) fn plain_host(url: &Url) -> Result<&str> {
    match url.host() {
        Some(Host::Domain(host))
            if url.scheme() == "https" && url.port().is_none() && !url.authority().contains('@') =>
        {
            Ok(host)
        }
        _ => Err(Code::UnsafeUrl.because("A link must be https and name a site, without a port or a user name.")),
    }
}

fn youtube(url: &Url) -> Result<Link> {
    let id = match (url.host_str(), segments(url).as_slice()) {
        (_, ["embed", "videoseries" | "live_stream", ..]) => None,
        // A link that was cut out of a longer one may have `&` where `?` belongs.
        (Some("youtu.be"), [id, ..]) | (_, ["shorts" | "live" | "embed" | "v" | "watch", id, ..]) => {
            id.split('&').next().map(str::to_owned)
        }
        (_, ["watch"]) => parameter(url, &["v"]).map(|id| id.split('?').next().unwrap_or_default().to_owned()),
        _ => None,
    };
    match id {
        Some(id) if is_youtube_id(&id) => Ok(Link { site: Site::YouTube, id, part: 1 }),
        Some(_) => {
            Err(invalid("A YouTube video's id has 11 letters, digits, - or _; the link may have been cut short."))
        }
        None => Err(unsupported("That is a playlist, a channel, a clip or another page; send one video's link.")),
    }
}

pub(crate) fn is_youtube_id(id: &str) -> bool {
    id.len() == 11 && id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
}

fn bilibili(url: &Url) -> Result<Link> {
    let named = match segments(url).as_slice() {
        ["bangumi" | "cheese", ..] => return Err(unsupported("Licensed shows and paid courses cannot be analysed.")),
        ["video", id, ..] | ["s", "video", id, ..] => Some((*id).to_owned()),
        [id] if bilibili_id(id).is_some() => Some((*id).to_owned()),
        _ => parameter(url, &["bvid"]).or_else(|| Some(format!("av{}", parameter(url, &["aid"])?))),
    };
    let named = named.ok_or_else(|| unsupported("That page is not a video; send one video's link."))?;
    let id = bilibili_id(&named).ok_or_else(|| {
        invalid(
            "A Bilibili video's id is BV1 and 9 more characters, or av and a number; the link may have been cut short.",
        )
    })?;
    let part = parameter(url, &["p", "page"]).map_or(Some(1), |part| part.parse().ok().filter(|part| *part > 0));
    Ok(Link { site: Site::Bilibili, id, part: part.ok_or_else(|| invalid("The link's part, p, must be 1 or more."))? })
}

pub(crate) fn bilibili_id(text: &str) -> Option<String> {
    let (kind, rest) = text.split_at_checked(2)?;
    match kind.to_ascii_lowercase().as_str() {
        "bv" if rest.len() == 10 && rest.starts_with('1') && rest.bytes().all(|c| c.is_ascii_alphanumeric()) => {
            Some(format!("BV{rest}"))
        }
        "av" if rest.bytes().all(|c| c.is_ascii_digit()) => Some(format!("av{}", rest.parse::<u64>().ok()?)),
        _ => None,
    }
}

fn segments(url: &Url) -> Vec<&str> {
    url.path().split('/').filter(|segment| !segment.is_empty()).collect()
}

fn parameter(url: &Url, names: &[&str]) -> Option<String> {
    let in_fragment = url::form_urlencoded::parse(url.fragment().unwrap_or_default().as_bytes());
    let mut all = url.query_pairs().chain(in_fragment);
    all.find(|(name, value)| names.contains(&name.as_ref()) && !value.is_empty()).map(|(_, value)| value.into_owned())
}

/// One that cannot be read is ignored, as the sites do.
fn start(url: &Url) -> Option<Time> {
    let seconds = match parameter(url, &["t", "start", "time_continue"]) {
        Some(text) => text.to_ascii_lowercase().split_inclusive(['h', 'm', 's']).try_fold(0.0, |total, field| {
            let unit = if field.ends_with('h') {
                3600.0
            } else if field.ends_with('m') {
                60.0
            } else {
                1.0
            };
            Some(total + field.trim_end_matches(['h', 'm', 's']).parse::<f64>().ok()? * unit)
        })?,
        None => parameter(url, &["start_progress"])?.parse::<f64>().ok()? / 1000.0,
    };
    (seconds > 0.0 && seconds.is_finite()).then(|| Time::from_secs_f64(seconds))
}

fn invalid(message: impl Into<String>) -> Fault {
    Code::InvalidUrl.because(message)
}

fn unsupported(message: &str) -> Fault {
    Code::UnsupportedUrl.because(message)
}
