//! The models that this machine has, may use and is fetching.
//!
//! All of its state lies in the models folder, under each model's lock, so every process sees the same.

mod trial;
mod tuning;
mod wanting;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use disk::Disk;
use evidence::engines::SpeechEngine;
use evidence::{Code, Fault};
use models::{Form, Kit, Model, Models, Need};
use parking_lot::Mutex;

use crate::{Result, Settings, library, machine};
use trial::Verdict;
pub use tuning::Tuning;
pub use wanting::{STAND_IN, Wish};

/// In MB: what the system, the server, the decoders and the small models need.
const MEMORY_FOR_THE_REST: u64 = 900;

pub struct Stock {
    pub(crate) settings: Settings,
    pub(crate) folder: Models,
    /// The engine's, so that a download and an upload do not count on the same room.
    data_disk: Option<Arc<Disk>>,
    /// The rows of models that a thread of this process is getting.
    wanted: Mutex<BTreeSet<Vec<Model>>>,
    /// For a folder that cannot be written.
    unwritten: Mutex<BTreeMap<Model, Verdict>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Missing,
    /// With the percentage that is here.
    Fetching(u64),
    /// It is here, and has its self-check before it.
    Untried,
    Ready,
    /// It failed its self-check, for this reason.
    Off(String),
}

impl Stock {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Self::beside(settings, None)
    }

    pub(crate) fn beside(settings: &Settings, data_disk: Option<Arc<Disk>>) -> Arc<Self> {
        crate::workers::limit(settings.worker_limits);
        let (folder, (wanted, unwritten)) = (Models::new(settings.models.clone()), Default::default());
        Arc::new(Self { settings: settings.clone(), folder, data_disk, wanted, unwritten })
    }

    pub fn standing(&self, model: Model) -> Standing {
        if !self.folder.has(model) {
            let share = || self.folder.bytes_here(model) * 100 / model.entry().bytes().max(1);
            return if self.folder.is_locked(model) { Standing::Fetching(share()) } else { Standing::Missing };
        }
        match self.verdict(model) {
            None => Standing::Untried,
            Some(Verdict { passed: Some(_), .. }) => Standing::Ready,
            Some(Verdict { failures, .. }) => Standing::Off(failures.join(" ")),
        }
    }

    pub fn why_unreachable(&self, model: Model) -> Option<String> {
        self.folder.why_unreachable(model)
    }

    /// Those that are fetched before any video asks for them, unless the owner has removed them.
    pub fn usual(&self) -> Vec<Model> {
        let is_set = |model: Model| {
            self.settings.speech_engine.map(Model::from) == Some(model)
                || (self.settings.cuda && model == Model::OnnxRuntimeCuda)
        };
        let is_usual =
            |&model: &Model| (model.entry().need <= Need::Optional && !self.folder.is_declined(model)) || is_set(model);
        Model::all().filter(is_usual).collect()
    }

    /// Those of them that are not here, and worth a try.
    pub fn missing(&self) -> Vec<Model> {
        let is_due = |&model: &Model| !self.folder.has(model) && self.why_unreachable(model).is_none();
        self.usual().into_iter().filter(|&model| self.is_fetched_unasked(model)).filter(is_due).collect()
    }

    /// Fetches it if it is missing. `progress` is told how many of its bytes are here.
    pub fn fetch(&self, model: Model, progress: &dyn Fn(u64)) -> Result<()> {
        let lacking = if self.folder.has(model) { 0 } else { model.entry().bytes() - self.folder.bytes_here(model) };
        let _room = self.reserve(lacking).map_err(|full| self.folder.note_unreachable(model, full.message))?;
        self.folder.fetch(model, progress)
    }

    /// Every model whose files lie anywhere in a folder. Returns those that were missing.
    pub fn import(&self, folder: &Path) -> Result<Vec<Model>> {
        std::fs::read_dir(folder).map_err(|error| library::unreadable(folder, error))?;
        let found = self.folder.find_in(folder);
        if found.is_empty() {
            return Err(Code::NotFound.because(
                "That folder holds no missing model whole. Files are told by their checksums, which the manifest lists.",
            ));
        }
        let import = |(model, files): (Model, Vec<_>)| {
            let _room = self.reserve(model.entry().bytes())?;
            self.folder.import(model, &files).map(|()| model)
        };
        found.into_iter().map(import).collect()
    }

    pub fn remove(&self, model: Model) -> Result<()> {
        let title = &model.entry().title;
        if model.entry().need == Need::Always {
            return Err(
                Code::InvalidArgument.because(format!("{title} cannot be removed, since nothing stands in for it."))
            );
        }
        if self.folder.is_locked(model) {
            return Err(
                Code::ResourceLimit.because(format!("{title} is being fetched or checked; remove it afterwards."))
            );
        }
        self.folder.remove(model).map_err(Fault::unwritable(&self.folder.path(model, "")))
    }

    /// The models that have passed their self-check, and how they are run.
    pub fn kit(&self) -> Kit {
        let is_allowed = |&model: &Model| self.fits(model) && (model != Model::OnnxRuntimeCuda || self.settings.cuda);
        let passed = Model::all().filter(is_allowed).filter_map(|model| Some((model, self.passed_form(model)?)));
        let (tuning, threads) = (self.tuning(), self.settings.threads);
        let lanes = tuning
            .as_ref()
            .filter(|tuning| tuning.threads == threads)
            .map_or(threads, |tuning| tuning.lanes.clamp(1, threads));
        let batch = tuning.map_or(tuning::LARGEST_BATCH, |tuning| tuning.batch.max(1));
        Kit { lanes, helpers: threads - lanes, batch, memory: self.memory(), ..Kit::of(passed) }
    }

    fn passed_form(&self, model: Model) -> Option<Form> {
        self.folder.has(model).then(|| self.verdict(model)?.passed).flatten()
    }

    /// For large models, in MB.
    fn memory(&self) -> u64 {
        (*machine::MEMORY / 1_000_000)
            .saturating_sub(MEMORY_FOR_THE_REST)
            .min(self.settings.worker_limits.memory / 1_000_000)
    }

    /// The owner's own choice is tried whatever the memory.
    pub fn fits(&self, model: Model) -> bool {
        model.entry().memory <= self.memory() || self.settings.speech_engine == model.engine()
    }

    pub fn has_tiny_text_models(&self) -> bool {
        [Model::OcrTinyDetector, Model::OcrTinyRecogniser].into_iter().all(|model| self.is_on_hand(model))
    }

    fn is_on_hand(&self, model: Model) -> bool {
        matches!(self.standing(model), Standing::Ready | Standing::Untried)
    }

    /// The engines that can be used, by title.
    pub fn engines(&self) -> Vec<&'static str> {
        let may_be_used = |&engine: &SpeechEngine| match self.settings.speech_engine {
            Some(fixed) => engine == fixed,
            None => Model::from(engine).entry().need < Need::BySetting && self.fits(engine.into()),
        };
        let is_here = |&engine: &SpeechEngine| self.is_on_hand(engine.into());
        SpeechEngine::ALL.into_iter().filter(may_be_used).filter(is_here).map(SpeechEngine::title).collect()
    }

    fn reserve(&self, bytes: u64) -> Result<Option<disk::Reservation>> {
        let (folder, device) = (&self.settings.models, |path: &Path| path.metadata().map(|found| found.dev()).ok());
        let disk = || {
            // Where it cannot be made, the first write says so.
            let _ = std::fs::create_dir_all(folder);
            let shared = self.data_disk.clone().filter(|disk| device(&disk.data) == device(folder));
            shared.unwrap_or_else(|| Disk::new(folder.clone(), None))
        };
        (bytes > 0).then(|| disk().reserve(bytes)).transpose()
    }
}
