//! `search_videos`.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use engine::{Hit, Platform, Search, Sort};
use evidence::Fault;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Answer;
use crate::arguments::{filled, given, invalid};
use crate::call::Call;
use crate::reply::{QUOTED, Reply};

/// Twenty results in Chinese must fit in one reply.
const LONGEST_SNIPPET: usize = 120;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchVideos {
    /// Words, as one would type them on the site.
    #[schemars(length(max = 500))]
    query: String,
    /// Default both.
    #[schemars(extend("items" = {"type": "string", "enum": Platform::NAMES}))]
    platforms: Option<Vec<String>>,
    /// Default 10.
    #[schemars(range(min = 1, max = 20))]
    max_results: Option<usize>,
    /// relevance (default), or recent: newest first.
    #[schemars(extend("enum" = Sort::NAMES))]
    sort: Option<String>,
    /// A date or date-time, as in 2025-03-01.
    published_after: Option<String>,
    /// The same. A date counts whole.
    published_before: Option<String>,
    /// A code such as "en". Leaves out videos that their site says are in another language.
    language: Option<String>,
}

impl Answer for SearchVideos {
    const NAME: &str = "search_videos";
    const TITLE: &str = "Search YouTube and Bilibili";
    const DESCRIPTION: &str = "Finds public videos that can be played, with metadata checked on each one's own page. A \
        title or description is no evidence of what a video says: pass its url to start_video_analysis.";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let named = self.platforms.filter(|names| !names.is_empty());
        let search = Search {
            platforms: match named {
                Some(names) => names.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
                None => vec![Platform::YouTube, Platform::Bilibili],
            },
            count: self.max_results.unwrap_or(10),
            sort: given(&self.sort)?.unwrap_or_default(),
            after: moment(&self.published_after, (0, 0, 0))?,
            before: moment(&self.published_before, (23, 59, 59))?,
            language: filled(&self.language).map(str::to_owned),
            query: self.query,
        };
        let (found, mut reply) = (call.client().search_sites(search.clone())?, Reply::new(None));
        reply.warn(&found.warnings);
        let is_narrowed = search.sort == Sort::Recent || search.after.or(search.before).is_some();
        let mut notes =
            Vec::from_iter(is_narrowed.then(|| "Dates and order apply to each site's 20 best matches.".to_owned()));
        reply.set(json!({"quoted": QUOTED}));
        if reply.list("results", found.hits.into_iter().map(result)).is_some() {
            notes.push("Only as many results as fit are given.".to_owned());
        }
        reply.note(&notes);
        Ok(reply)
    }
}

fn result(Hit { mut metadata, rank }: Hit) -> Value {
    metadata.description_snippet = metadata.description_snippet.chars().take(LONGEST_SNIPPET).collect();
    let mut result = json!(metadata);
    (result["is_live"], result["relevance_reason"]) = (json!(false), json!(format!("match {rank} on its site")));
    result
}

/// A date alone stands for this time of that day. Without a zone, the time is UTC.
fn moment(text: &Option<String>, (hour, minute, second): (u32, u32, u32)) -> Result<Option<DateTime<Utc>>, Fault> {
    let Some(text) = filled(text) else { return Ok(None) };
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::from_hms_opt(hour, minute, second)?));
    let local = text.replacen(' ', "T", 1).parse::<NaiveDateTime>().ok().or_else(day);
    let unreadable =
        || invalid("published_after and published_before must be like 2025-03-01 or 2025-03-01T12:00:00Z.");
    text.parse().ok().or(local.map(|local| local.and_utc())).map(Some).ok_or_else(unreadable)
}
