//! Chooses the caption tracks in the spoken language. A translation is never among them.

use evidence::captions::Refusal;
use serde_json::Value;
use url::Url;

use super::items;
use crate::link::{Link, Site};
use crate::ytdlp::Answer;

/// Where the site does not say which language is spoken, the sound decides among this many.
const MOST_TO_TRY: usize = 3;
const FORMS: [&str; 5] = ["json3", "vtt", "srt", "ass", "ttml"];

#[derive(Debug)]
pub struct CaptionOffer {
    pub name: String,
    pub automatic: bool,
    pub url: Option<Url>,
    /// In place of an address.
    pub text: Option<String>,
    language: String,
}

#[derive(Debug)]
pub struct Tracks {
    /// Best first.
    pub offers: Vec<CaptionOffer>,
    pub left_out: Vec<Refusal>,
    /// The site may have tracks that it did not list.
    pub is_withheld: bool,
    pub spoken: Option<String>,
}

impl Tracks {
    pub fn read(link: &Link, answer: &Answer, spoken: Option<&str>) -> Self {
        let site = if link.site == Site::Other { link.platform() } else { link.site.to_string() };
        let listed = |list: &str, automatic: bool| {
            let tracks = answer.json[list].as_object().into_iter().flatten();
            let tracks = tracks.filter(|(key, _)| !["live_chat", "danmaku"].contains(&key.as_str()));
            Vec::from_iter(tracks.filter_map(|(key, forms)| offer(&site, key, forms, automatic)))
        };
        let mut offers = listed("subtitles", false);
        offers.extend(listed("automatic_captions", true));
        offers.sort_by_key(|offer| {
            (offer.automatic, !["en", "zh"].contains(&offer.language.as_str()), offer.name.clone())
        });
        offers.dedup_by(|a, b| a.name == b.name);
        // YouTube recognises only what is spoken, but a dubbed video has such a track for each dub.
        let recognised = Vec::from_iter(offers.iter().filter(|offer| offer.automatic && link.site == Site::YouTube));
        let spoken =
            spoken.map(base_language).or(if let [only] = recognised[..] { Some(only.language.clone()) } else { None });
        let is_foreign = |offer: &mut CaptionOffer| spoken.as_ref().is_some_and(|spoken| *spoken != offer.language);
        let foreign = Vec::from_iter(offers.extract_if(.., is_foreign).filter(|offer| !offer.automatic));
        offers.truncate(MOST_TO_TRY);
        let why = format!("it is a translation; the spoken language is {}", spoken.as_deref().unwrap_or_default());
        let mut left_out =
            Vec::from_iter(foreign.into_iter().map(|offer| Refusal { name: offer.name, why: why.clone() }));
        let withheld = [
            ("PO token", "the site did not let them be fetched"),
            ("when logged in", "they are given only after a login"),
        ];
        let withheld = withheld.into_iter().find(|(sign, _)| {
            answer.errors.lines().any(|line| line.contains(sign) && line.to_lowercase().contains("subtitles"))
        });
        left_out.extend(withheld.map(|(_, why)| Refusal { name: format!("any on {site}"), why: why.into() }));
        // Beside a track in the spoken language, the others are no news.
        left_out.retain(|_| offers.is_empty());
        Self {
            is_withheld: offers.is_empty() && withheld.is_some() && link.site == Site::YouTube,
            offers,
            left_out,
            spoken,
        }
    }
}

fn offer(site: &str, key: &str, forms: &Value, automatic: bool) -> Option<CaptionOffer> {
    let url = |form: &Value| Url::parse(form["url"].as_str()?).ok();
    // One key can mix a track with machine translations, so only the address tells.
    let is_own = |form: &&Value| match url(form) {
        Some(url) => {
            url.query_pairs().all(|(name, _)| name != "tlang")
                && form["protocol"].as_str().is_none_or(|how| how == "https")
        }
        None => form["data"].is_string(),
    };
    let form = FORMS.iter().find_map(|wanted| items(forms).filter(is_own).find(|form| form["ext"] == *wanted))?;
    let automatic = automatic || key.starts_with("ai-");
    let code: String = key.trim_start_matches("ai-").trim_end_matches("-orig").chars().take(20).collect();
    Some(CaptionOffer {
        name: format!("{site}, {code}, {}", if automatic { "machine-made" } else { "human-made" }),
        automatic,
        url: url(form),
        text: form["data"].as_str().map(str::to_owned),
        language: base_language(&code),
    })
}

pub(crate) fn base_language(tag: &str) -> String {
    tag.trim().split(['-', '_']).next().unwrap_or_default().to_lowercase()
}
