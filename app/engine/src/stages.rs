//! Carries out each kind of task, and stores its result or its failure.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Once, OnceLock};

use evidence::decoding::Acceleration;
use evidence::findings::Frames;
use evidence::picks::{frame_count, leeway, pick};
use evidence::screen::{Pass, Seen};
use evidence::shots::FLASH;
use evidence::signal::Still;
use evidence::{Code, Fault, Size, Span, Tile, Time};
use models::{Model, Need};
use parking_lot::Mutex;
use render::sheet::{Layout, Page};
use serde::Serialize;
use sources::fetch::Ahead;
use store::{Hold, Store};
use wire::{DecoderRequest, Framing, Grab, Grabbed, StreamKind};

use crate::catalog::OpenVideo;
use crate::job::{Job, Sheets, Stage};
use crate::lane::{Connections, Lane};
use crate::plan::SHEET_PARTS;
use crate::schedule::Task;
use crate::workers::Worker;
use crate::{Part, Result, Standing, Stock};

/// A job or a part of one that is under way, shared by the lanes that work on it.
pub struct Work {
    pub job: Job,
    pub part: Option<Part>,
    pub source: OpenVideo,
    decoder: Worker,
    pub seams: Mutex<HashMap<Tile, Time>>,
    to_hear: OnceLock<Result<BTreeSet<Tile>>>,
    picks: Mutex<Option<Grab>>,
    grabbed: Mutex<BTreeMap<usize, Result<Grabbed>>>,
    /// For a link, by [`StreamKind`]: what is fetched ahead of the lanes.
    ahead: [OnceLock<Option<Ahead>>; 2],
    /// What is being fetched, while something is.
    pub fetching: Mutex<Option<String>>,
    /// What ended it early.
    pub fault: OnceLock<Fault>,
    pub pin_updated: Once,
    _hold: Hold,
}

/// What a lane brings to a task.
pub struct Tools<'a> {
    pub store: &'a Store,
    pub stock: &'a Arc<Stock>,
    pub senses: &'a Worker,
    pub connections: &'a mut Connections,
}

impl Work {
    pub fn new(job: Job, part: Option<Part>, source: OpenVideo, hold: Hold, acceleration: Acceleration) -> Self {
        let decoder = Worker::accelerated_decoder(source.input.clone(), acceleration);
        let (seams, to_hear, picks, grabbed, ahead, fetching, fault) = Default::default();
        Self {
            job,
            part,
            source,
            decoder,
            seams,
            to_hear,
            picks,
            grabbed,
            ahead,
            fetching,
            fault,
            pin_updated: Once::new(),
            _hold: hold,
        }
    }

    /// An error here ends the job. A failure of the task alone is stored as its result.
    pub fn run(&self, task: Task, tools: &mut Tools) -> Result<()> {
        let (store, watching) = (tools.store, self.job.watching(self.part));
        let is_done = |stage: Stage, tile: Tile| {
            self.job.tile::<()>(store, stage, tile).map(|stored| matches!(stored, Some(Ok(()))))
        };
        let to_hear = || {
            self.to_hear
                .get_or_init(|| self.job.tiles_to_hear(store, &self.source.video.probe))
                .as_ref()
                .map_err(Fault::clone)
        };
        match task {
            // Another job on this video has got there first.
            Task::Survey if is_done(Stage::Language, Tile(0))? => Ok(()),
            Task::Captions if is_done(Stage::Captions, Tile(0))? => Ok(()),
            Task::Watch(tile)
                if !self.job.again.watch.contains(&tile)
                    && (is_done(Stage::Picture, tile)? || is_done(watching, tile)?) =>
            {
                Ok(())
            }
            Task::Hear(tile) if !to_hear()?.contains(&tile) => Ok(()),
            Task::FetchModels => self.ready_models(tools.stock).map(|()| tools.senses.equip(tools.stock.kit())),
            Task::Survey => self.keep(store, Stage::Language, Tile(0), &self.twice(tools, |lane| self.survey(lane))?),
            Task::Captions => self.keep(store, Stage::Captions, Tile(0), &self.check_captions(tools)?),
            Task::Hear(tile) => {
                let tiles = to_hear()?.iter().map(|tile| tile.span(self.whole().end));
                self.read_ahead(StreamKind::Sound, tiles.filter(|span| span.start >= tile.start()));
                self.hear(tools, tile).map(drop)
            }
            Task::Watch(tile) => {
                self.read_ahead(StreamKind::Picture, [Span::new(tile.start(), self.whole().end)].into_iter());
                let whole = tile.span(self.whole().end);
                let span = if let Stage::Window(window) = watching { whole.within(window) } else { whole };
                let stage = if span == whole && watching != Stage::Subtitles { Stage::Picture } else { watching };
                self.keep(store, stage, tile, &self.twice(tools, |lane| self.watch(lane, span, stage))?)
            }
            Task::Preview => {
                let grabbed = self.twice(tools, |lane| self.grab(lane, self.even_frames(), false))?;
                self.keep(store, Stage::Preview, Tile(0), &grabbed.and_then(|grabbed| self.compose(vec![grabbed])))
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
                self.keep(store, Stage::Sheet, Tile(0), &parts.and_then(|parts| self.compose(parts)))
            }
        }
    }

    /// The second try has a decoder to itself, in software, so that neither another tile nor a device is blamed on this one.
    pub fn twice<T>(&self, tools: &mut Tools, work: impl Fn(&mut Lane) -> Result<T>) -> Result<Result<T>> {
        let mut result =
            work(&mut Lane { decoder: &self.decoder, senses: tools.senses, connections: tools.connections });
        if result.as_ref().is_err_and(|fault| !fault.code.is_hindrance()) {
            *tools.connections = Connections::default();
            self.decoder.give_up_hardware();
            let decoder = Worker::decoder(self.source.input.clone());
            result =
                work(&mut Lane { decoder: &decoder, senses: tools.senses, connections: &mut Connections::default() });
        }
        match result {
            Err(fault)
                if matches!(fault.code, Code::ModelUnavailable | Code::SourceUnavailable | Code::StorageError) =>
            {
                Err(fault)
            }
            Err(fault) if fault.code.is_hindrance() => Err(fault),
            result => Ok(result),
        }
    }

    /// A failure never replaces what another job has made meanwhile.
    pub fn keep<T: Serialize>(&self, store: &Store, stage: Stage, tile: Tile, result: &Result<T>) -> Result<()> {
        self.source.check_unchanged()?;
        if result.is_err() && self.job.tile::<()>(store, stage, tile)?.is_some() {
            return Ok(());
        }
        store.put_tile(&self.job.id.video, &self.job.recipe(stage), tile, result)
    }

    pub fn whole(&self) -> Span {
        self.source.video.probe.span()
    }

    fn frame_size(&self) -> Size {
        self.source.video.probe.picture.present().copied().unwrap_or_default()
    }

    /// Fetches what the job cannot do without, and gives the models that it may use their self-check.
    fn ready_models(&self, stock: &Stock) -> Result<()> {
        let say = |doing: String| *self.fetching.lock() = Some(doing);
        let ready = |(model, is_needed): (Model, bool)| {
            let entry = model.entry();
            if is_needed {
                stock.folder.forget_refusals(model);
            }
            let is_fetched = is_needed || entry.need == Need::Always || model == Model::OnnxRuntimeCuda;
            let fetched = match is_fetched {
                true => stock.fetch(model, &|bytes| {
                    say(format!("fetching {}, {}%", entry.title, bytes * 100 / entry.bytes().max(1)))
                }),
                false => Ok(()),
            };
            let checked = fetched.and_then(|()| match stock.standing(model) {
                Standing::Untried | Standing::Off(_) if stock.fits(model) => {
                    say(format!("checking {}", entry.title));
                    stock.check(model)
                }
                _ => Ok(()),
            });
            checked.or_else(|fault| if is_needed { Err(fault) } else { Ok(()) })
        };
        let cuda =
            stock.usual().into_iter().filter(|&model| model == Model::OnnxRuntimeCuda).map(|model| (model, false));
        let readied = cuda.chain(self.job.models(&self.source.video.probe, self.part)).try_for_each(ready);
        *self.fetching.lock() = None;
        readied
    }

    /// A whole analysis keeps the line busy from its first tile on. A part fetches each tile as it comes to it.
    fn read_ahead(&self, kind: StreamKind, spans: impl Iterator<Item = Span>) {
        if let Some(supplier) = self.decoder.supplier().filter(|_| self.part.is_none()) {
            // The task itself meets any failure.
            self.ahead[kind as usize]
                .get_or_init(|| supplier.read_ahead(kind, &Span::joined(spans, Time::ZERO)).ok()?);
        }
    }

    fn watch(&self, lane: &mut Lane, span: Span, stage: Stage) -> Result<Seen> {
        let interval = self.job.id.options.depth.look_interval().filter(|_| stage != Stage::Subtitles);
        let pass = interval.map_or(Pass::Subtitles, Pass::Everything);
        // What comes before a window could cost a segment, and would only tell a flash at its start from a cut.
        let lead =
            if matches!(stage, Stage::Window(window) if window.start == span.start) { Time::ZERO } else { FLASH };
        lane.decode(&DecoderRequest::Watch { span, lead, pass, size: self.frame_size(), models: self.job.text_models })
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
            let mut findings = self.job.findings(store, &self.source.video.probe, self.whole())?;
            let picture = findings.picture(&[]);
            *picks = Some(if picture.looks.is_empty() || findings.seen.values().any(Result::is_err) {
                self.even_frames()
            } else {
                let picked =
                    pick(&picture.looks, &picture.lines, &picture.transitions, self.whole(), self.frame_count());
                Grab::OneOfEach(leeway(&picked, &picture.lines, &picture.transitions, self.whole()))
            });
        }
        Ok(picks.as_ref().map_or(Grab::Exactly(Vec::new()), |picks| picks.share(part, SHEET_PARTS)))
    }

    fn layout(&self) -> Layout {
        Layout::new(Page::SHEET, self.frame_size(), self.frame_count())
    }

    fn grab(&self, lane: &mut Lane, frames: Grab, read: bool) -> Result<Grabbed> {
        lane.decode(&DecoderRequest::Grab {
            frames,
            framing: Framing { cell: self.layout().cell, crop: None },
            threads: 1,
            read: read.then_some(self.job.text_models),
        })
    }

    fn compose(&self, parts: Vec<Grabbed>) -> Result<Sheets> {
        let (mut frames, mut stills) = (Frames::default(), Vec::<Still>::new());
        for part in parts {
            // A frame that stays on screen for long can answer for several times.
            let is_new = |at: Time| stills.last().is_none_or(|last| last.at < at);
            frames.sightings.extend(part.sightings.into_iter().filter(|sighting| is_new(sighting.span.start)));
            stills.extend(part.stills);
            stills.dedup_by(|next, kept| next.at <= kept.at);
        }
        frames.times = stills.iter().map(|still| still.at).collect();
        let pages = self.layout().render(stills)?;
        Ok(Sheets { frames, pages: pages.into_iter().map(Into::into).collect() })
    }
}
