//! Bilibili's danmaku and comments. Who sent them is never read.

use std::io::Read;

use evidence::audience::{Audience, Comment, Danmaku};
use evidence::record::Warning;
use evidence::{Code, Fault, Time};
use serde_json::Value;
use url::Url;

use crate::link::Site;
use crate::offer::{Offer, items};
use crate::{Result, Sites};

const MOST_BYTES: usize = 8 << 20;
/// Its code for comments that are closed.
const CLOSED: i64 = 12002;

impl Sites {
    /// What could not be fetched is a warning, and never fails the video.
    pub(crate) fn audience(&self, offer: &Offer, duration: Time) -> (Option<Audience>, Vec<Warning>) {
        if offer.link.site != Site::Bilibili {
            return (offer.comments.clone().map(|top| Audience { danmaku: None, comments: Some(top) }), Vec::new());
        }
        let (lines, top) = (self.danmaku(offer), self.comments(offer));
        let failures = [("danmaku", lines.as_ref().err()), ("comments", top.as_ref().err())];
        let warning = |(what, fault): (&str, Option<&Fault>)| {
            Some(Warning::new("audience_unavailable", format!("The {what} could not be fetched. {}", fault?.message)))
        };
        let warnings = failures.into_iter().filter_map(warning).collect();
        let audience = Audience {
            danmaku: lines.ok().flatten().map(|lines| Danmaku::summarise(lines, duration)),
            comments: top.ok().flatten(),
        };
        ((audience != Audience::default()).then_some(audience), warnings)
    }

    pub(crate) fn danmaku(&self, offer: &Offer) -> Result<Option<Vec<(Time, String)>>> {
        danmaku(&self.bilibili(&format!("https://comment.bilibili.com/{}.xml", offer.cid.ok_or_else(unreadable)?))?)
    }

    /// One page, since the site has no end of them.
    pub(crate) fn comments(&self, offer: &Offer) -> Result<Option<Vec<Comment>>> {
        let aid = offer.aid.ok_or_else(unreadable)?;
        comments(&self.bilibili(&format!("https://api.bilibili.com/x/v2/reply?type=1&oid={aid}&sort=2&pn=1"))?)
    }

    fn bilibili(&self, address: &str) -> Result<Vec<u8>> {
        self.station(Site::Bilibili).get(&Url::parse(address).map_err(|_| unreadable())?, MOST_BYTES)
    }
}

/// Each line of text with its time. None if danmaku are switched off.
pub fn danmaku(body: &[u8]) -> Result<Option<Vec<(Time, String)>>> {
    let mut inflated = Vec::new();
    if !body.starts_with(b"<?xml") {
        // Raw deflate, whatever the request asked for.
        flate2::read::DeflateDecoder::new(body)
            .take(MOST_BYTES as u64)
            .read_to_end(&mut inflated)
            .map_err(|_| unreadable())?;
    }
    let xml = String::from_utf8_lossy(if inflated.is_empty() { body } else { &inflated });
    // Not by an XML parser: control characters make many of these files invalid.
    let row = |row: &str| {
        let (fields, rest) = row.split_once("\">")?;
        let mut fields = fields.split(',');
        let (at, mode) = (fields.next()?.parse().ok()?, fields.next()?.parse::<u8>().ok()?);
        let text = html_escape::decode_html_entities(rest.split_once("</d>")?.0).replace("/n", " ");
        // The other modes are drawings and scripts.
        (1..=6).contains(&mode).then(|| (Time::from_secs_f64(at), text))
    };
    let rows = Vec::from_iter(xml.split("<d p=\"").skip(1).filter_map(row));
    match xml.contains("<i>") {
        true => Ok(Some(rows).filter(|rows| !rows.is_empty() || !xml.contains("<text_side>"))),
        false => Err(unreadable()),
    }
}

/// None if comments are closed.
pub fn comments(body: &[u8]) -> Result<Option<Vec<Comment>>> {
    let answer: Value = serde_json::from_slice(body).map_err(|_| unreadable())?;
    let comment =
        |said: &Value, pinned| Some(Comment::new(said["content"]["message"].as_str()?, said["like"].as_u64(), pinned));
    let (pinned, others) = (comment(&answer["data"]["upper"]["top"], true), items(&answer["data"]["replies"]));
    match answer["code"].as_i64() {
        Some(0) => Ok(Some(Comment::top(pinned.into_iter().chain(others.filter_map(|said| comment(said, false)))))),
        Some(CLOSED) => Ok(None),
        _ => Err(Code::Unavailable.because("Bilibili refused the request.")),
    }
}

fn unreadable() -> Fault {
    Code::ExtractorBroken.because("Bilibili's answer cannot be read.")
}
