//! The engine's parts, and the lanes that work through its queue.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evidence::{Code, Time};
use models::Models;
use parking_lot::{Condvar, Mutex, MutexGuard};
use sources::net::SystemNetwork;
use sources::{Sites, link};
use store::{Index, Store};

use crate::api::Source;
use crate::catalog::{self, OpenVideo, Video};
use crate::glances::Glances;
use crate::lane::Connections;
use crate::linking::{Opening, Revisit};
use crate::queue::{Last, Queue};
use crate::reading::Records;
use crate::sidecars::Sidecar;
use crate::stages::Tools;
use crate::workers::{Input, Worker};
use crate::{Result, Settings, library};

/// The models and decoders stay warm for this long after their last use, and records ten times as long.
pub const IDLE: Duration = Duration::from_secs(60);
/// A command has printed its result and gone by then, so only a server spends time on the index.
const BEFORE_INDEXING: Duration = Duration::from_secs(2);

pub struct Engine {
    pub settings: Settings,
    pub store: Store,
    pub models: Models,
    pub sites: Arc<Sites>,
    pub senses: Worker,
    pub queue: Mutex<Queue>,
    pub changed: Condvar,
    pub glances: Glances,
    pub records: Records,
    /// Opened when it is first needed.
    pub index: Mutex<Option<Index>>,
}

pub struct Resolved {
    pub video: Video,
    /// If its file had to be opened.
    pub open: Option<OpenVideo>,
    pub linked_at: Option<Time>,
}

impl Engine {
    pub fn start(settings: Settings, store: Store) -> Arc<Self> {
        let (models, senses) = (Models::new(settings.models.clone()), Worker::senses(&settings));
        let (queue, changed, glances, records, index) = Default::default();
        let sites = Sites::new(settings.sites.clone(), &settings.data, models.clone(), Arc::new(SystemNetwork));
        let engine = Arc::new(Self { settings, store, models, sites, senses, queue, changed, glances, records, index });
        for _ in 0..engine.settings.threads {
            let engine = engine.clone();
            std::thread::spawn(move || engine.lane());
        }
        let keeper = engine.clone();
        std::thread::spawn(move || keeper.keep_house());
        if engine.settings.update_yt_dlp {
            let updater = engine.clone();
            std::thread::spawn(move || updater.keep_yt_dlp_fresh());
        }
        engine
    }

    /// The video that a caller names.
    pub fn resolve(&self, source: Source, file: Option<File>, opening: Opening, revisit: Revisit) -> Result<Resolved> {
        let opened = |open: OpenVideo| Resolved { video: open.video.clone(), open: Some(open), linked_at: None };
        let (name, caller) = match source {
            Source::Opened(path, sidecars) => {
                return catalog::admit(&self.store, Path::new(&path), handed(file)?, &sidecars, false).map(opened);
            }
            Source::Attached(attachment) => return self.admit_attachment(&attachment).map(opened),
            Source::Named(name, caller) => (name, caller),
        };
        // A name in the library may look like a link.
        match (catalog::resolve(&self.store, &self.settings, caller, Path::new(&name)), name.to_str()) {
            (Ok((video, open)), _) => {
                Ok(Resolved { video: self.reopen_link(video, opening, revisit)?, open, linked_at: None })
            }
            (Err(fault), Some(text)) if fault.code == Code::NotInLibrary && link::is_link(text) => {
                let (video, linked_at) = self.admit_link(text, caller, opening, revisit)?;
                Ok(Resolved { video, open: None, linked_at })
            }
            (Err(fault), _) => Err(fault),
        }
    }

    pub fn reopen(&self, video: Video) -> Result<OpenVideo> {
        catalog::reopen(&self.store, &self.sites, video)
    }

    /// Returns the name that the file has in the library.
    pub fn add_file(&self, name: &std::ffi::OsStr, file: Option<File>, sidecars: &[Sidecar]) -> Result<String> {
        let file = Arc::new(handed(file)?);
        crate::workers::probe(&Input::File(file.clone()))?;
        let path = library::copy_in(&self.settings, &file, name, sidecars)?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn add_folder(&self, folder: &Path) -> Result<String> {
        std::fs::read_dir(folder).map_err(|error| library::unreadable(folder, error))?;
        let folder =
            folder.to_str().ok_or_else(|| Code::InvalidArgument.because("The folder's name is not valid UTF-8."))?;
        self.settings.remember_folder(folder).map(|()| folder.to_owned())
    }

    /// Ends the workers now rather than when they have been idle for a while, unless they are at work.
    pub fn rest(&self) {
        self.glances.close_unused(Duration::ZERO);
        if self.queue.lock().is_empty() {
            self.senses.stop();
        }
    }

    fn lane(&self) {
        let mut connections = Connections::default();
        let mut last: Last = None;
        let mut queue = self.queue.lock();
        loop {
            let Some((work, task)) = queue.take(&last) else {
                if queue.is_empty() {
                    connections = Connections::default();
                }
                self.changed.wait(&mut queue);
                continue;
            };
            if last.as_ref().is_none_or(|(last, _)| last.as_ptr() != Arc::as_ptr(&work)) {
                connections = Connections::default();
            }
            let result = MutexGuard::unlocked(&mut queue, || {
                let mut tools = Tools {
                    store: &self.store,
                    models: &self.models,
                    senses: &self.senses,
                    connections: &mut connections,
                };
                catch_unwind(AssertUnwindSafe(|| work.run(task, &mut tools)))
            });
            last = Some((Arc::downgrade(&work), task));
            let result = result.unwrap_or_else(|_| Err(Code::InternalError.because("The analysis hit a bug.")));
            if queue.finish(&work, task, result)
                && work.part.is_none()
                && let Err(fault) = self.conclude(work.job.clone(), work.fault.get().cloned())
            {
                eprintln!("video-evidence: {fault}");
            }
            self.changed.notify_all();
        }
    }

    /// Indexes what jobs have found while none runs, so that a search need not, and frees what lies unused.
    fn keep_house(&self) {
        let (mut queue, mut last_busy, mut is_indexed) = (self.queue.lock(), Instant::now(), true);
        loop {
            let is_quiet =
                self.changed.wait_for(&mut queue, if is_indexed { IDLE / 4 } else { BEFORE_INDEXING }).timed_out();
            if !is_quiet || !queue.is_empty() {
                (last_busy, is_indexed) = (Instant::now(), false);
            } else if last_busy.elapsed() >= IDLE {
                self.senses.stop();
            }
            let should_index = is_quiet && queue.is_empty() && !std::mem::replace(&mut is_indexed, true);
            MutexGuard::unlocked(&mut queue, || {
                self.glances.close_unused(IDLE);
                self.records.forget_unused();
                if should_index {
                    // The next search tries again, and reports what goes wrong.
                    let _ = self.with_index(|_| Ok(()));
                }
            });
        }
    }
}

fn handed(file: Option<File>) -> Result<File> {
    file.ok_or_else(|| Code::InternalError.because("The file did not arrive with the request."))
}
