//! The search index. It is made from the database, and made again if it is lost, damaged or of another version.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use evidence::VideoId;
use evidence::search::{Hit, Passage, Query};
use serde::{Deserialize, Serialize};
use tantivy::query::{BooleanQuery, BoostQuery, EnableScoring, Occur, Query as _, TermQuery};
use tantivy::schema::{FAST, Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value};
use tantivy::{DocAddress, IndexReader, ReloadPolicy, Searcher, TantivyDocument, Term, doc};

use crate::{Result, failed};

pub const FOLDER: &str = "search";
/// Raise it when passages or their terms change.
const VERSION: u32 = 1;
const WRITER_BYTES: usize = 24 << 20;
/// The rarest of a long query's terms are enough to find its passage.
const MOST_TERMS: usize = 24;
/// For each hit that is wanted, so many passages are read. They are the best ones, and the best of each video.
const BEST_PER_HIT: usize = 3;

/// What the index holds of one video.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indexed {
    pub revision: u64,
    /// What had not been read at that revision.
    pub shortfall: Option<String>,
}

/// Committed together with the passages, so the two always agree.
#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    videos: BTreeMap<VideoId, Indexed>,
}

pub struct Index {
    index: tantivy::Index,
    reader: IndexReader,
    contents: Contents,
    video: Field,
    terms: Field,
    passage: Field,
}

impl Index {
    pub fn empty(folder: &Path) -> Result<Self> {
        // If this fails, so does the opening.
        let _ = fs::remove_dir_all(folder);
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let mut schema = Schema::builder();
        let by_terms = TextFieldIndexing::default()
            .set_tokenizer("whitespace")
            .set_index_option(IndexRecordOption::Basic)
            .set_fieldnorms(false);
        let video = schema.add_text_field("video", STRING | FAST);
        let terms = schema.add_text_field("terms", TextOptions::default().set_indexing_options(by_terms));
        let passage = schema.add_bytes_field("passage", STORED);
        fs::create_dir_all(folder).map_err(failed)?;
        let directory = tantivy::directory::MmapDirectory::open(folder).map_err(failed)?;
        let index = tantivy::Index::open_or_create(directory, schema.build()).map_err(failed)?;
        let contents = match index.load_metas().map_err(failed)?.payload {
            Some(payload) => serde_json::from_str(&payload).map_err(failed)?,
            None => Contents { version: VERSION, videos: BTreeMap::new() },
        };
        if contents.version != VERSION {
            return Err(failed("the index is of another version"));
        }
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into().map_err(failed)?;
        Ok(Self { index, reader, contents, video, terms, passage })
    }

    pub fn videos(&self) -> &BTreeMap<VideoId, Indexed> {
        &self.contents.videos
    }

    pub fn is_of(&self, revisions: &BTreeMap<VideoId, u64>) -> bool {
        self.videos().iter().map(|(id, indexed)| (id, &indexed.revision)).eq(revisions)
    }

    /// In place of an update that cannot be written: each video that has changed gets this shortfall until the next one.
    pub fn fall_behind(&mut self, revisions: &BTreeMap<VideoId, u64>, why: &str) {
        for (id, &revision) in revisions {
            if self.videos().get(id).is_none_or(|indexed| indexed.revision != revision) {
                self.contents
                    .videos
                    .insert(id.clone(), Indexed { revision: u64::MAX, shortfall: Some(why.to_owned()) });
            }
        }
    }

    /// Makes it hold just the videos of `revisions`. `read` gives the passages and shortfall of one that has changed.
    pub fn update(
        &mut self,
        revisions: &BTreeMap<VideoId, u64>,
        read: impl Fn(&VideoId) -> Result<(Vec<Passage>, Option<String>)>,
    ) -> Result<()> {
        let mut writer = self.index.writer_with_num_threads::<TantivyDocument>(1, WRITER_BYTES).map_err(failed)?;
        let mut videos = self.videos().clone();
        for (id, _) in videos.extract_if(.., |id, indexed| revisions.get(id) != Some(&indexed.revision)) {
            writer.delete_term(Term::from_field_text(self.video, &id.0));
        }
        for (id, &revision) in revisions {
            if videos.contains_key(id) {
                continue;
            }
            let (passages, shortfall) = read(id)?;
            for passage in passages {
                let bytes = postcard::to_stdvec(&passage).map_err(failed)?;
                let terms = passage.terms().join(" ");
                let document = doc!(self.video => id.0.as_str(), self.terms => terms, self.passage => bytes);
                writer.add_document(document).map_err(failed)?;
            }
            videos.insert(id.clone(), Indexed { revision, shortfall });
        }
        let contents = Contents { version: VERSION, videos };
        let mut commit = writer.prepare_commit().map_err(failed)?;
        commit.set_payload(&serde_json::to_string(&contents).map_err(failed)?);
        commit.commit().map_err(failed)?;
        self.contents = contents;
        writer.wait_merging_threads().map_err(failed)?;
        self.reader.reload().map_err(failed)
    }

    /// The hits in the most promising passages, enough to choose `count` from.
    pub fn search(&self, query: &mut Query, video: Option<&VideoId>, count: usize) -> Result<Vec<Hit>> {
        let searcher = self.reader.searcher();
        let mut holders: HashMap<String, u64> = HashMap::new();
        for term in query.terms() {
            let count = searcher.doc_freq(&Term::from_field_text(self.terms, &term)).map_err(failed)?;
            holders.extend((count > 0).then_some((term, count)));
        }
        query.weigh(searcher.num_docs(), |term| holders.get(term).copied().unwrap_or(0));
        let mut hits = Vec::new();
        for address in self.promising(&searcher, holders, video, count).map_err(failed)? {
            let document: TantivyDocument = searcher.doc(address).map_err(failed)?;
            let bytes = document.get_first(self.passage).and_then(|value| value.as_bytes()).unwrap_or_default();
            hits.extend(query.hits(&postcard::from_bytes(bytes).map_err(failed)?));
        }
        Ok(hits)
    }

    fn promising(
        &self,
        searcher: &Searcher,
        holders: HashMap<String, u64>,
        video: Option<&VideoId>,
        count: usize,
    ) -> tantivy::Result<Vec<DocAddress>> {
        let mut terms: Vec<(u64, String)> = holders.into_iter().map(|(term, holders)| (holders, term)).collect();
        terms.sort();
        let by = |field: Field, text: &str| {
            Box::new(TermQuery::new(Term::from_field_text(field, text), IndexRecordOption::Basic))
        };
        // The rarest terms of the whole library need not be in the one video, so there all of them are tried.
        let rarest = terms.iter().take(if video.is_some() { usize::MAX } else { MOST_TERMS });
        let mut wanted = BooleanQuery::union(rarest.map(|(_, term)| by(self.terms, term) as _).collect());
        if let Some(video) = video {
            let in_video = BoostQuery::new(by(self.video, &video.0), 0.0);
            wanted = BooleanQuery::new(vec![(Occur::Must, Box::new(wanted)), (Occur::Must, Box::new(in_video))]);
        }
        let weight = wanted.weight(EnableScoring::enabled_from_searcher(searcher))?;
        let (mut all, mut best_of_each) = (Vec::new(), Vec::new());
        for (segment, ordinal) in searcher.segment_readers().iter().zip(0..) {
            let Some(videos) = segment.fast_fields().str("video")? else { continue };
            let mut best: Vec<Option<(f32, DocAddress)>> = vec![None; videos.num_terms()];
            weight.for_each(segment, &mut |document, score| {
                if let Some(video) = videos.ords().first(document).filter(|_| !segment.is_deleted(document)) {
                    let found = (score, DocAddress::new(ordinal, document));
                    all.push(found);
                    best[video as usize] = best[video as usize].filter(|best| best.0 >= score).or(Some(found));
                }
            })?;
            best_of_each.extend(best.into_iter().flatten());
        }
        let top = |mut found: Vec<(f32, DocAddress)>, count: usize| {
            if count < found.len() {
                found.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            }
            found.into_iter().take(count).map(|(_, address)| address)
        };
        let mut addresses: Vec<DocAddress> =
            top(all, (count + 5) * BEST_PER_HIT).chain(top(best_of_each, count + 5)).collect();
        addresses.sort();
        addresses.dedup();
        Ok(addresses)
    }
}
