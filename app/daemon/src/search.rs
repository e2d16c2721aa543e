//! `search`.

use std::ffi::OsString;

use engine::{Caller, Client, Found, Opening};
use evidence::Fault;
use evidence::matching::one_line;
use evidence::search::{Match, USUAL_HITS};

#[derive(clap::Args)]
pub struct Arguments {
    /// A few words, or a quotation
    #[arg(required = true)]
    query: Vec<String>,
    /// Search only this video: a link, a file, a name in the library, or a video id
    #[arg(long, value_name = "SOURCE")]
    video: Option<OsString>,
    /// From 1 to 50
    #[arg(long, value_name = "N", default_value_t = USUAL_HITS)]
    max_results: usize,
    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(client: &Client, arguments: &Arguments) -> Result<(), Fault> {
    let video =
        arguments.video.as_ref().map(|source| client.open(Caller::Owner, source, Opening::default())).transpose()?;
    let found = client.search(
        Caller::Owner,
        &arguments.query.join(" "),
        video.map(|opened| opened.video.id),
        arguments.max_results,
    )?;
    crate::print(&if arguments.json { serde_json::json!(found).to_string() + "\n" } else { text(&found) })
}

fn text(found: &Found) -> String {
    let mut lines = Vec::new();
    for result in &found.results {
        let closeness = match result.closeness {
            Match::Exact => "exact",
            Match::AllWords => "all words",
            Match::Partial => "partial",
        };
        lines.push(format!("{:?} {} {} ({closeness})", result.title, result.time, result.medium.verb()));
        lines.extend([format!("  {}", one_line(&result.text)), format!("  {}", result.link)]);
    }
    lines.extend(found.results.is_empty().then(|| "Nothing matches in what has been read.".to_owned()));
    lines.extend(
        found.has_more.then(|| "There are more matches; narrow the search, or raise --max-results.".to_owned()),
    );
    lines.extend(
        found
            .not_fully_read
            .iter()
            .map(|video| format!("Not fully read: {:?}, {}", video.path, video.unread.as_deref().unwrap_or_default())),
    );
    let unnamed = found.not_fully_read_count - found.not_fully_read.len();
    lines.extend((unnamed > 0).then(|| format!("Not fully read: {unnamed} more")));
    lines.extend(found.is_cut.then(|| engine::LISTING_CUT.to_owned()));
    lines.join("\n") + "\n"
}
