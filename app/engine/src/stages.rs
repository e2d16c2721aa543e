//! Carries out each kind of task, and stores its result or its failure.

use std::collections::{BTreeMap, HashMap};

use evidence::picks::{frame_count, pick};
use evidence::record::Frames;
use evidence::screen::Seen;
use evidence::speech::{Heard, SEAM_REACH};
use evidence::{Code, Size, Span, Tile, Time};
use models::Models;
use parking_lot::Mutex;
use render::sheet::Layout;
use serde::Serialize;
use store::Store;
use wire::{DecoderRequest, Grab, Grabbed, SensesRequest};

use crate::Result;
use crate::catalog::OpenVideo;
use crate::job::{Job, SHEET_PARTS, Sheets, Stage};
use crate::lane::{Connections, Lane};
use crate::schedule::Task;
use crate::workers::{Worker, crashed};

/// The video's language is the mean over this many samples that have speech, each this long.
const LANGUAGE_SAMPLES: usize = 3;
const LANGUAGE_SAMPLE: Time = Time::secs(15);
/// Where to sample, in hundredths of the video.
const LANGUAGE_PLACES: [usize; 9] = [50, 10, 90, 30, 70, 0, 99, 20, 80];

/// A job that is under way, shared by the lanes that work on it.
pub struct Work {
    pub job: Job,
    source: OpenVideo,
    decoder: Worker,
    seams: Mutex<HashMap<Tile, Time>>,
    picks: Mutex<Option<Grab>>,
    grabbed: Mutex<BTreeMap<usize, Result<Grabbed>>>,
    /// What is being fetched, while something is.
    pub fetching: Mutex<Option<String>>,
}

/// What a lane brings to a task.
pub struct Tools<'a> {
    pub store: &'a Store,
    pub models: &'a Models,
    pub senses: &'a Worker,
    pub connections: &'a mut Connections,
}

impl Work {
    pub fn new(job: Job, source: OpenVideo) -> Result<Self> {
        let decoder = Worker::decoder(&source.file).map_err(|error| crashed(&error))?;
        let (seams, picks, grabbed, fetching) = Default::default();
        Ok(Self { job, source, decoder, seams, picks, grabbed, fetching })
    }

    /// An error here ends the job. A failure of the task alone is stored as its result.
    pub fn run(&self, task: Task, tools: &mut Tools) -> Result<()> {
        let store = tools.store;
        let is_stored = |stage: Stage, tile: Tile| store.has_tile(&self.job.id.video, &self.job.recipe(stage), tile);
        match task {
            // Another job on this video has got there first.
            Task::Hear(tile) if is_stored(Stage::Speech, tile)? => Ok(()),
            Task::Watch(tile) if is_stored(Stage::Picture, tile)? => Ok(()),
            Task::FetchModels => self.fetch_models(tools.models),
            Task::Survey => self.keep(store, Stage::Language, Tile(0), self.twice(tools, |lane| self.survey(lane))?),
            Task::Hear(tile) => {
                let surveyed =
                    self.job.single::<Option<String>>(store, Stage::Language)?.and_then(|found| found.ok()?);
                self.keep(
                    store,
                    Stage::Speech,
                    tile,
                    self.twice(tools, |lane| self.hear(lane, tile, surveyed.clone()))?,
                )
            }
            Task::Watch(tile) => {
                self.keep(store, Stage::Picture, tile, self.twice(tools, |lane| self.watch(lane, tile))?)
            }
            Task::Preview => {
                let grabbed = self.twice(tools, |lane| self.grab(lane, self.even_frames(), false))?;
                self.keep(store, Stage::Preview, Tile(0), grabbed.and_then(|grabbed| self.compose(vec![grabbed])))
            }
            Task::Frames(part) => {
                let (frames, read) =
                    (self.picked_frames(store, part)?, self.job.id.options.depth.look_interval().is_none());
                let grabbed = self.twice(tools, |lane| self.grab(lane, frames.clone(), read))?;
                self.grabbed.lock().insert(part, grabbed);
                Ok(())
            }
            Task::Compose => {
                let parts: Result<Vec<Grabbed>> = std::mem::take(&mut *self.grabbed.lock()).into_values().collect();
                self.keep(store, Stage::Sheet, Tile(0), parts.and_then(|parts| self.compose(parts)))
            }
        }
    }

    /// The second try has a decoder to itself, so that another tile's crash cannot be blamed on this one.
    fn twice<T>(&self, tools: &mut Tools, work: impl Fn(&mut Lane) -> Result<T>) -> Result<Result<T>> {
        let mut result =
            work(&mut Lane { decoder: &self.decoder, senses: tools.senses, connections: tools.connections });
        if result.is_err() {
            *tools.connections = Connections::default();
            let decoder = Worker::decoder(&self.source.file).map_err(|error| crashed(&error))?;
            result =
                work(&mut Lane { decoder: &decoder, senses: tools.senses, connections: &mut Connections::default() });
        }
        match result {
            Err(fault) if matches!(fault.code, Code::ModelUnavailable | Code::SourceUnavailable) => Err(fault),
            result => Ok(result),
        }
    }

    fn keep<T: Serialize>(&self, store: &Store, stage: Stage, tile: Tile, result: Result<T>) -> Result<()> {
        self.source.check_unchanged()?;
        Ok(store.put_tile(&self.job.id.video, &self.job.recipe(stage), tile, &result)?)
    }

    fn whole(&self) -> Span {
        self.source.video.probe.span()
    }

    fn frame_size(&self) -> Size {
        self.source.video.probe.picture.present().copied().unwrap_or_default()
    }

    fn fetch_models(&self, models: &Models) -> Result<()> {
        let fetched = self.job.models(&self.source.video.probe).into_iter().try_for_each(|model| {
            let entry = model.entry();
            models.fetch(model, &|bytes| {
                *self.fetching.lock() = Some(format!("fetching {}, {}%", entry.title, bytes * 100 / entry.bytes()))
            })
        });
        *self.fetching.lock() = None;
        fetched
    }

    fn survey(&self, lane: &mut Lane) -> Result<Option<String>> {
        let count = (self.whole().end.as_ms() / LANGUAGE_SAMPLE.as_ms()).max(1) as usize;
        let mut unheard: Vec<Option<Span>> = self.whole().parts(count).map(Some).collect();
        let (mut totals, mut samples) = (BTreeMap::<String, f32>::new(), 0);
        for span in LANGUAGE_PLACES.into_iter().filter_map(|place| unheard[count * place / 100].take()) {
            let sound = lane.decode(&DecoderRequest::Sound(span))?;
            let chances: BTreeMap<String, f32> = lane.sense(&SensesRequest::Identify(sound))?;
            samples += usize::from(!chances.is_empty());
            chances.into_iter().for_each(|(language, chance)| *totals.entry(language).or_default() += chance);
            if samples == LANGUAGE_SAMPLES {
                break;
            }
        }
        Ok(totals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(language, _)| language))
    }

    /// Where a tile's sound begins. It depends only on the sound around the tile's start, so the tiles on both
    /// sides agree on it whenever they run.
    fn seam(&self, lane: &mut Lane, tile: Tile) -> Result<Time> {
        if tile.0 == 0 || tile.0 == Tile::count(self.whole().end) {
            return Ok(if tile.0 == 0 { Time::ZERO } else { self.whole().end });
        }
        if let Some(&seam) = self.seams.lock().get(&tile) {
            return Ok(seam);
        }
        let sound = lane.decode(&DecoderRequest::Sound(Span::new(tile.start(), tile.start()).padded(SEAM_REACH)))?;
        let seam = lane.sense(&SensesRequest::FindPause(sound))?;
        self.seams.lock().insert(tile, seam);
        Ok(seam)
    }

    fn hear(&self, lane: &mut Lane, tile: Tile, surveyed: Option<String>) -> Result<Heard> {
        let span = Span::new(self.seam(lane, tile)?, self.seam(lane, tile.next())?);
        let (sound, options) = (lane.decode(&DecoderRequest::Sound(span))?, &self.job.id.options);
        let (language, certain) = (options.language.clone().or(surveyed), options.language.is_some());
        lane.sense(&SensesRequest::Hear { sound, language, certain, engine: options.speech_engine })
    }

    fn watch(&self, lane: &mut Lane, tile: Tile) -> Result<Seen> {
        let interval = self.job.id.options.depth.look_interval().unwrap_or(Tile::LENGTH);
        let (span, size, models) = (tile.span(self.whole().end), self.frame_size(), self.job.text_models);
        lane.decode(&DecoderRequest::Watch { span, interval, size, models })
    }

    fn frame_count(&self) -> usize {
        frame_count(self.job.id.options.frames, self.whole().end)
    }

    fn even_frames(&self) -> Grab {
        Grab::OneOfEach(self.whole().parts(self.frame_count()).collect())
    }

    /// The best frames if the whole picture has been watched, and evenly spread ones if not.
    fn picked_frames(&self, store: &Store, part: usize) -> Result<Grab> {
        let mut picks = self.picks.lock();
        if picks.is_none() {
            let findings = self.job.findings(store, &self.source.video.probe)?;
            let picture = findings.picture(&[]);
            *picks = Some(if picture.looks.is_empty() || findings.seen.values().any(Result::is_err) {
                self.even_frames()
            } else {
                Grab::Exactly(pick(
                    &picture.looks,
                    &picture.lines,
                    &picture.transitions,
                    self.whole(),
                    self.frame_count(),
                ))
            });
        }
        let share = |count: usize| count * part / SHEET_PARTS..count * (part + 1) / SHEET_PARTS;
        Ok(match &*picks {
            Some(Grab::OneOfEach(spans)) => Grab::OneOfEach(spans[share(spans.len())].to_vec()),
            Some(Grab::Exactly(times)) => Grab::Exactly(times[share(times.len())].to_vec()),
            None => Grab::Exactly(Vec::new()),
        })
    }

    fn layout(&self) -> Layout {
        Layout::new(self.frame_size(), self.frame_count())
    }

    fn grab(&self, lane: &mut Lane, frames: Grab, read: bool) -> Result<Grabbed> {
        lane.decode(&DecoderRequest::Grab {
            frames,
            cell: self.layout().cell,
            read: read.then_some(self.job.text_models),
        })
    }

    fn compose(&self, parts: Vec<Grabbed>) -> Result<Sheets> {
        let (mut frames, mut stills) = (Frames::default(), Vec::new());
        for part in parts {
            // A frame that stays on screen for long can answer for several times.
            let is_new = |at: Time| frames.times.last().is_none_or(|&last| last < at);
            frames.sightings.extend(part.sightings.into_iter().filter(|sighting| is_new(sighting.span.start)));
            stills.extend(part.stills.into_iter().filter(|still| is_new(still.at)));
            frames.times = stills.iter().map(|still| still.at).collect();
        }
        let pages = self
            .layout()
            .render(stills)
            .map_err(|error| Code::ProcessingFailed.because(format!("The sheet could not be drawn: {error}.")))?;
        Ok(Sheets { frames, pages: pages.into_iter().map(Into::into).collect() })
    }
}
