//! `search_library`.

use engine::LISTING_CUT;
use evidence::search::{LONGEST_QUERY, MOST_HITS, Match, USUAL_HITS};
use evidence::{Fault, VideoId};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::Answer;
use crate::arguments::filled;
use crate::call::Call;
use crate::reply::{QUOTED, Reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// A few words, or a quotation.
    #[schemars(length(max = LONGEST_QUERY))]
    query: String,
    /// Default: all videos.
    #[serde(alias = "job_id", alias = "analysis_id")]
    video_id: Option<String>,
    /// Default 10.
    #[schemars(range(min = 1, max = MOST_HITS))]
    max_results: Option<usize>,
}

impl Answer for Search {
    const NAME: &str = "search_library";
    const TITLE: &str = "Search what videos said and showed";
    const DESCRIPTION: &str = "Finds words or a quotation in the speech and screen text of the owner's videos, ranked, \
        each with its time and a link to that moment. `match` is exact, all_words or partial: unless it is exact, quote \
        the returned text and not your own. Videos under `not_fully_read` may hold more; analyse them to search them.";
    const REACHES_THE_INTERNET: bool = false;

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let within = filled(&self.video_id).map(|id| VideoId(id.to_owned()));
        let found = call.client().search(
            call.way_in.caller,
            &self.query,
            within.clone(),
            self.max_results.unwrap_or(USUAL_HITS),
        )?;
        let mut reply = Reply::new(within.as_ref());
        let is_exact = found.results.iter().any(|result| result.closeness == Match::Exact);
        reply.set(json!({
            "exact": is_exact,
            "quoted": QUOTED,
            "not_fully_read_count": found.not_fully_read_count,
            "not_fully_read": found.not_fully_read,
        }));
        let mut notes = Vec::from_iter(found.is_cut.then(|| LISTING_CUT.to_owned()));
        if found.not_fully_read.len() < found.not_fully_read_count {
            notes.push("workspace with action \"list\" names all that are not fully read.".to_owned());
        }
        let is_cut = reply.list("results", found.results.iter().map(|result| json!(result))).is_some();
        if found.has_more || is_cut {
            notes.push("There are more matches; send a video_id, more words, or a higher max_results.".to_owned());
        }
        reply.note(&notes);
        Ok(reply)
    }
}
