//! The engine's parts, and the lanes that work through its queue.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use evidence::{Code, Time};
use models::{Kit, Models};
use parking_lot::{Condvar, Mutex, MutexGuard};
use sources::fetch::Cache;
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
use crate::recording::Recorder;
use crate::schedule::Task;
use crate::stages::Tools;
use crate::workers::Worker;
use crate::{Result, Settings, Stock, library, machine};

/// The models, decoders and records stay warm for this long after their last use.
pub const IDLE: Duration = Duration::from_secs(60);

pub struct Engine {
    pub settings: Settings,
    pub store: Store,
    pub stock: Arc<Stock>,
    pub sites: Arc<Sites>,
    pub senses: Worker,
    pub queue: Mutex<Queue>,
    pub changed: Condvar,
    pub glances: Glances,
    pub records: Records,
    pub recorder: Recorder,
    /// Opened when it is first needed.
    pub index: Mutex<Option<Index>>,
    /// Held while the library's copies or the pins are changed or backed up.
    pub owners_files: Mutex<()>,
    pub last_request: Mutex<Instant>,
    /// A full disk has stopped a job.
    pub is_starved: AtomicBool,
    has_worked: AtomicBool,
}

pub struct Resolved {
    pub video: Video,
    /// If its file had to be opened.
    pub open: Option<OpenVideo>,
    pub linked_at: Option<Time>,
}

impl Engine {
    pub fn start(settings: Settings, store: Store) -> Arc<Self> {
        let stock = Stock::beside(&settings, Some(store.disk.clone()));
        let (models, senses) = (Models::new(settings.models.clone()), Worker::senses(&settings, Kit::of([])));
        let cache = Cache::new(store.disk.clone(), settings.quotas.media);
        let engine = Arc::new(Self {
            sites: Sites::new(settings.sites.clone(), cache, models, Arc::new(SystemNetwork)),
            settings,
            store,
            stock,
            senses,
            queue: Mutex::default(),
            changed: Condvar::new(),
            glances: Glances::default(),
            records: Records::default(),
            recorder: Recorder::default(),
            index: Mutex::default(),
            owners_files: Mutex::default(),
            last_request: Instant::now().into(),
            is_starved: false.into(),
            has_worked: false.into(),
        });
        for number in 0..engine.settings.threads {
            let engine = engine.clone();
            std::thread::spawn(move || engine.lane(number));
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
        self.look_up(source, file, opening, revisit).inspect(|resolved| self.note_use(&resolved.video))
    }

    fn look_up(&self, source: Source, file: Option<File>, opening: Opening, revisit: Revisit) -> Result<Resolved> {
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
        // Where only commands are used, no process is ever idle for long enough to clean.
        if self.has_worked.load(Relaxed) {
            self.do_chores(false, false);
        }
    }

    /// Tuning may have given some of the threads to other lanes as helpers.
    fn lane(&self, number: usize) {
        let mut connections = Connections::default();
        let mut last: Last = None;
        let mut queue = self.queue.lock();
        loop {
            let is_used = number == 0 || number < self.senses.kit().lanes;
            let Some((work, task)) = is_used.then(|| queue.take(&last)).flatten() else {
                if queue.is_empty() {
                    connections = Connections::default();
                }
                self.changed.wait(&mut queue);
                continue;
            };
            if last.as_ref().is_none_or(|(last, _)| last.as_ptr() != Arc::as_ptr(&work)) {
                connections = Connections::default();
            }
            let began = Instant::now();
            let result = MutexGuard::unlocked(&mut queue, || {
                self.senses.equip(self.stock.kit());
                let mut tools = Tools {
                    store: &self.store,
                    stock: &self.stock,
                    senses: &self.senses,
                    connections: &mut connections,
                };
                catch_unwind(AssertUnwindSafe(|| work.run(task, &mut tools)))
            });
            last = Some((Arc::downgrade(&work), task));
            let result = result.unwrap_or_else(|_| Err(Code::InternalError.because("The analysis hit a bug.")));
            self.has_worked.store(true, Relaxed);
            let is_over = queue.finish(&work, task, result) && work.part.is_none();
            if queue.can_spare_models() {
                self.senses.stop();
            }
            if is_over && let Err(fault) = self.conclude(work.job.clone(), work.fault.get().cloned()) {
                disk::log::event(fault);
            }
            self.changed.notify_all();
            if is_over {
                let outcome = work.fault.get().map_or("done".to_owned(), |fault| fault.code.to_string());
                MutexGuard::unlocked(&mut queue, || {
                    disk::log::line(format!("job video={} outcome={outcome}", work.job.id.video));
                    self.update_pin(&work);
                });
            }
            let worked = if is_over || task == Task::FetchModels { Duration::ZERO } else { began.elapsed() };
            drop(work);
            MutexGuard::unlocked(&mut queue, || std::thread::sleep(machine::cooling(worked, machine::temperature())));
        }
    }
}

pub fn handed(file: Option<File>) -> Result<File> {
    file.ok_or_else(|| Code::InternalError.because("The file did not arrive with the request."))
}
