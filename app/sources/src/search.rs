//! Searches both sites. Each result's own page is asked for, so its metadata is the site's and it can be played.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use evidence::published::Metadata;
use evidence::record::Warning;
use evidence::{Code, Fault};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::link::{Link, Site, bilibili_id, is_youtube_id};
use crate::offer::{base_language, items, published_at};
use crate::resolving::{Ask, Need, is_about_the_video};
use crate::ytdlp::{Order, Program, sentence};
use crate::{Result, Sites};

/// One page on either site.
const MOST_RESULTS: usize = 20;
const LONGEST_QUERY: usize = 500;
/// No further result is verified after this, so that the answer comes before a host gives up.
const LONGEST: Duration = Duration::from_secs(30);

evidence::named! {
    pub enum Platform ("platforms") {
        #[default]
        YouTube = "youtube",
        Bilibili = "bilibili",
    }
}

evidence::named! {
    pub enum Sort ("sort") {
        #[default]
        Relevance = "relevance",
        Recent = "recent",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub query: String,
    pub platforms: Vec<Platform>,
    pub count: usize,
    pub sort: Sort,
    pub after: Option<DateTime<Utc>>,
    pub before: Option<DateTime<Utc>>,
    pub language: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hit {
    pub metadata: Metadata,
    /// Its place in its site's list, from 1.
    pub rank: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hits {
    pub hits: Vec<Hit>,
    pub warnings: Vec<Warning>,
}

/// An entry in a site's list.
pub(crate) struct Candidate {
    pub link: Link,
    rank: usize,
    /// Exact on Bilibili. On YouTube it is read from words such as "2 years ago".
    date: Option<DateTime<Utc>>,
}

impl Search {
    fn check(&self) -> Result<()> {
        let problem = match self.query.trim().chars().count() {
            length if !(1..=LONGEST_QUERY).contains(&length) => {
                format!("query must have from 1 to {LONGEST_QUERY} characters.")
            }
            _ if !(1..=MOST_RESULTS).contains(&self.count) => format!("max_results must be from 1 to {MOST_RESULTS}."),
            _ if self.after.zip(self.before).is_some_and(|(after, before)| after > before) => {
                "published_after must not be later than published_before.".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Code::InvalidArgument.because(problem))
    }

    fn is_in_time(&self, date: Option<DateTime<Utc>>) -> bool {
        self.after.is_none_or(|after| date.is_some_and(|date| date >= after))
            && self.before.is_none_or(|before| date.is_some_and(|date| date <= before))
    }

    /// A video whose site names no language is kept.
    fn admits(&self, video: &Metadata) -> bool {
        let languages = self.language.as_deref().zip(video.language.as_deref());
        self.is_in_time(video.published_at)
            && languages.is_none_or(|(asked, spoken)| base_language(asked) == base_language(spoken))
    }

    /// YouTube's own operators bring older and newer videos onto the one page. They go by the day, in some time zone.
    fn words_for(&self, site: Site) -> String {
        let mut words = evidence::matching::one_line(self.query.trim());
        for (operator, date, days) in [("after", self.after, -2), ("before", self.before, 2)] {
            let date = date
                .filter(|_| site == Site::YouTube)
                .and_then(|date| date.checked_add_signed(chrono::Duration::days(days)));
            words.extend(date.map(|date| format!(" {operator}:{}", date.date_naive())));
        }
        words
    }
}

impl Sites {
    /// It fails only if every site does.
    pub fn search(&self, search: &Search) -> Result<Hits> {
        search.check()?;
        let (program, began) = (self.versions.current()?, Instant::now());
        let sites = [(Platform::YouTube, Site::YouTube), (Platform::Bilibili, Site::Bilibili)].into_iter();
        let sites =
            Vec::from_iter(sites.filter(|(platform, _)| search.platforms.contains(platform)).map(|(_, site)| site));
        let (mut candidates, mut failures, mut hits) = (Vec::new(), Vec::<(Site, Fault)>::new(), Vec::<Hit>::new());
        for (site, listed) in on_each(&sites, |site| self.candidates(&program, site, &search.words_for(site))) {
            match listed {
                Ok(listed) => candidates.extend(listed),
                Err(fault) => failures.push((site, fault)),
            }
        }
        candidates
            .retain(|found| found.link.site == Site::YouTube || found.date.is_none() || search.is_in_time(found.date));
        candidates.sort_by_key(|found| (Reverse(found.date.filter(|_| search.sort == Sort::Recent)), found.rank));
        while !candidates.is_empty() && began.elapsed() < LONGEST {
            let batch = Vec::from_iter(
                candidates.drain(..candidates.len().min(search.count.saturating_sub(hits.len()).max(1))),
            );
            let verify = |site| self.verify(batch.iter().filter(|found| found.link.site == site), began);
            for (site, (verified, failure)) in on_each(&sites, verify) {
                hits.extend(verified.into_iter().filter(|hit| search.admits(&hit.metadata)));
                candidates.retain(|found| found.link.site != site || failure.is_none());
                failures.extend(failure.map(|fault| (site, fault)));
            }
            hits.sort_by_key(|hit| {
                (Reverse(hit.metadata.published_at.filter(|_| search.sort == Sort::Recent)), hit.rank)
            });
            hits.truncate(search.count);
            // "A year ago" is the latest that it can be, so it may yet turn out newer than the last of these.
            if let Some(last) = hits.get(search.count - 1) {
                candidates.retain(|found| {
                    search.sort == Sort::Recent && found.date.is_none_or(|date| Some(date) > last.metadata.published_at)
                });
            }
        }
        if hits.is_empty() && failures.len() == sites.len() {
            let (code, all) = (failures[0].1.code, failures.into_iter().map(|(_, fault)| fault.message));
            return Err(code.because(Vec::from_iter(all).join(" ")));
        }
        let failed = |(site, fault): (Site, Fault)| {
            Warning::new(&fault.code.to_string(), format!("Results from {site} are missing. {}", fault.message))
        };
        let mut warnings = Vec::from_iter(failures.into_iter().map(failed));
        if began.elapsed() >= LONGEST {
            warnings.push(Warning::new(
                "search_cut",
                "Time ran out before all results were verified; asking again gives more.",
            ));
        }
        Ok(Hits { hits, warnings })
    }

    /// Leaves out the videos that cannot be played, and stops where the site itself fails.
    fn verify<'a>(&self, candidates: impl Iterator<Item = &'a Candidate>, began: Instant) -> (Vec<Hit>, Option<Fault>) {
        let mut hits = Vec::new();
        for Candidate { link, rank, .. } in candidates.take_while(|_| began.elapsed() < LONGEST) {
            match self.offer(&Ask { link: link.clone(), with_cookies: false }, Need::Any) {
                Ok(offer) => hits.push(Hit { metadata: offer.metadata.clone(), rank: *rank }),
                Err(fault) if is_about_the_video(&fault) => {}
                Err(fault) => return (hits, Some(fault)),
            }
        }
        (hits, None)
    }

    pub(crate) fn candidates(&self, program: &Program, site: Site, words: &str) -> Result<Vec<Candidate>> {
        let target = format!("{}{MOST_RESULTS}:{words}", if site == Site::YouTube { "ytsearch" } else { "bilisearch" });
        let options = ["--dump-single-json", "--flat-playlist", "--extractor-args", "youtubetab:approximate_date"];
        let (answer, fault) =
            self.consult(program, &Order { longest: LONGEST, ..Order::new(site, &options, &target) })?;
        let entries = answer.json["entries"].as_array().filter(|_| fault.is_none());
        let entries = entries.ok_or_else(|| fault.unwrap_or_else(|| sentence(site, Code::ExtractorBroken)))?;
        // yt-dlp gives only the numbers of Bilibili's hits.
        let rows = answer.pages.iter().filter(|(name, _)| name.contains("search_type"));
        let rows = Vec::from_iter(rows.flat_map(|(_, page)| items(&page["data"]["result"])));
        let candidate = |(entry, rank): (&Value, usize)| {
            let id = entry["id"].as_str()?;
            let (id, date) = match rows.iter().find(|row| row["aid"].as_u64().is_some_and(|aid| aid.to_string() == id))
            {
                _ if entry["live_status"] == "is_live" || entry["live_status"] == "is_upcoming" => return None,
                _ if site == Site::YouTube => (is_youtube_id(id).then(|| id.to_owned())?, published_at(entry)),
                Some(row) => (
                    bilibili_id(row["bvid"].as_str()?)?,
                    row["pubdate"].as_i64().and_then(|at| DateTime::from_timestamp(at, 0)),
                ),
                None => (bilibili_id(&format!("av{id}"))?, None),
            };
            Some(Candidate { link: Link { site, id, part: 1 }, rank, date })
        };
        let mut seen = std::collections::HashSet::new();
        Ok(entries.iter().zip(1..).filter_map(candidate).filter(|found| seen.insert(found.link.id.clone())).collect())
    }
}

/// At the same time.
pub(crate) fn on_each<T: Send>(sites: &[Site], work: impl Fn(Site) -> T + Sync) -> Vec<(Site, T)> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = Vec::from_iter(sites.iter().map(|&site| scope.spawn(move || (site, work(site)))));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
