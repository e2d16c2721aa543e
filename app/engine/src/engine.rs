//! The queue of jobs, and the lanes that work through it.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use evidence::{Code, Depth, Fault, Options, VideoId};
use models::{Model, Models};
use parking_lot::{Condvar, Mutex, MutexGuard};
use store::{Store, Table};
use wire::TextModels;

use crate::api::Source;
use crate::catalog::{self, OpenVideo, Video};
use crate::job::{Job, Outcome, jobs_of};
use crate::lane::Connections;
use crate::schedule::{Schedule, Task};
use crate::stages::{Tools, Work};
use crate::workers::Worker;
use crate::{Analysis, CacheStatus, JobId, Progress, Result, Settings, Started, Status, library};

const MOST_JOBS: usize = 64;
/// The models stay warm for this long after the last job.
const IDLE: Duration = Duration::from_secs(60);
/// A caller who polls counts as waiting between its calls too.
const STILL_WAITING: Duration = Duration::from_secs(2);

pub struct Engine {
    settings: Settings,
    store: Store,
    models: Models,
    senses: Worker,
    queue: Mutex<Vec<Active>>,
    changed: Condvar,
}

struct Active {
    work: Arc<Work>,
    schedule: Schedule,
    total: usize,
    begun: bool,
    awaited_until: Instant,
    fault: Option<Fault>,
}

impl Engine {
    pub fn start(settings: Settings, store: Store) -> Arc<Self> {
        let (models, senses) = (Models::new(settings.models.clone()), Worker::senses(&settings));
        let engine =
            Arc::new(Self { settings, store, models, senses, queue: Mutex::default(), changed: Condvar::new() });
        for _ in 0..engine.settings.threads {
            let engine = engine.clone();
            std::thread::spawn(move || engine.lane());
        }
        engine
    }

    pub fn start_job(&self, source: Source, file: Option<File>, options: Options, refresh: bool) -> Result<Started> {
        let (video, open) = match source {
            Source::Opened(path) => catalog::admit(&self.store, Path::new(&path), handed(file)?)
                .map(|open| (open.video.clone(), Some(open)))?,
            Source::Named(name) => catalog::resolve(&self.store, &self.settings, Path::new(&name))?,
        };
        let id = JobId { video: video.id.clone(), options };
        let mut job = match self.job(&id) {
            Ok(job) if !refresh => job,
            _ => Job {
                id: id.clone(),
                text_models: self.best_text_models(id.options.depth),
                outcome: Outcome::Unfinished,
            },
        };
        // Nothing is forgotten or promised before it is certain that the work can be done.
        let open = match open {
            None if refresh || !job.is_whole(&self.store, &video.probe)? => {
                Some(catalog::reopen(&self.store, video.clone())?)
            }
            open => open,
        };
        let queue = self.queue.lock();
        if let Some(active) = queue.iter().find(|active| active.work.job.id == id) {
            active.work.job.save(&self.store, true)?;
            return Ok(Started { job: id, cache_status: CacheStatus::InProgress });
        }
        if refresh && queue.iter().any(|active| active.work.job.id.video == id.video) {
            return Err(Code::ResourceLimit
                .because("Another analysis of this video is under way; refresh it when that is done."));
        }
        has_room(&queue).or_else(|full| if refresh { Err(full) } else { Ok(()) })?;
        job.forget(&self.store, !refresh)?;
        let is_stored = job.tasks(&self.store, &video.probe)?.1.is_empty();
        job.outcome = if is_stored { Outcome::Finished } else { has_room(&queue).map(|()| Outcome::Unfinished)? };
        job.save(&self.store, true)?;
        drop(queue);
        self.activate(job, video, open)?;
        let cache_status = match (refresh, is_stored) {
            (true, _) => CacheStatus::Refresh,
            (_, true) => CacheStatus::Hit,
            _ => CacheStatus::Miss,
        };
        Ok(Started { job: id, cache_status })
    }

    /// The job last asked for, at this depth if one is given.
    pub fn find(&self, video: &VideoId, depth: Option<Depth>) -> Result<JobId> {
        catalog::video(&self.store, video)?;
        let mut jobs = jobs_of(&self.store, video)?.into_iter().map(|job| job.id);
        let none =
            || Code::NotFound.because("This video has not been analysed at that depth; start an analysis first.");
        jobs.rfind(|job| depth.is_none_or(|depth| job.options.depth == depth)).ok_or_else(none)
    }

    /// Waits until the job is over or the time is up. A job that was cut short carries on.
    pub fn wait(&self, id: &JobId, at_most: Duration) -> Result<Progress> {
        let deadline = Instant::now() + at_most;
        let is_it = |active: &Active| active.work.job.id == *id;
        if !self.queue.lock().iter().any(is_it) {
            self.resume(self.job(id)?)?;
        }
        let mut queue = self.queue.lock();
        while let Some(active) = queue.iter_mut().find(|active| is_it(active)) {
            active.awaited_until = active.awaited_until.max(deadline + STILL_WAITING);
            if Instant::now() >= deadline {
                return Ok(active.progress());
            }
            self.changed.wait_until(&mut queue, deadline);
        }
        let (status, stage) = match self.job(id)?.outcome {
            Outcome::Failed(fault) => (Status::Failed(fault), "failed"),
            Outcome::Finished => (Status::Completed, "completed"),
            Outcome::Unfinished => {
                (Status::Failed(Code::StorageError.because("The results could not be stored.")), "failed")
            }
        };
        Ok(Progress { status, fraction: 1.0, stage: stage.into() })
    }

    pub fn read(&self, id: &JobId) -> Result<Analysis> {
        self.job(id)?.analysis(&self.store, catalog::video(&self.store, &id.video)?)
    }

    /// Returns the name that the file has in the library.
    pub fn add_file(&self, name: &std::ffi::OsStr, file: Option<File>) -> Result<String> {
        let file = handed(file)?;
        crate::workers::probe(&file)?;
        let path = library::copy_in(&self.settings, &file, name)?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn add_folder(&self, folder: &Path) -> Result<String> {
        std::fs::read_dir(folder).map_err(|error| library::unreadable(folder, error))?;
        let folder =
            folder.to_str().ok_or_else(|| Code::InvalidArgument.because("The folder's name is not valid UTF-8."))?;
        let _one_at_a_time = self.queue.lock();
        self.settings.remember_folder(folder).map(|()| folder.to_owned())
    }

    /// Carries on with every job that an earlier process left. One whose file has gone says so when it is asked for.
    pub fn resume_all(&self) -> Result<()> {
        let jobs = self.store.all::<Vec<Job>>(Table::Jobs)?.into_iter().flatten();
        jobs.filter(|job| job.outcome == Outcome::Unfinished).for_each(|job| drop(self.resume(job)));
        Ok(())
    }

    /// Ends the senses worker now rather than when it has been idle for a while, unless it is at work.
    pub fn rest(&self) {
        if self.queue.lock().is_empty() {
            self.senses.stop();
        }
    }

    fn job(&self, id: &JobId) -> Result<Job> {
        let found = jobs_of(&self.store, &id.video)?.into_iter().find(|job| job.id == *id);
        found.ok_or_else(|| Code::NotFound.because("There is no such job; start an analysis first."))
    }

    fn best_text_models(&self, depth: Depth) -> TextModels {
        let has_tiny = self.models.has(Model::OcrTinyDetector) && self.models.has(Model::OcrTinyRecogniser);
        if has_tiny && depth != Depth::Deep { TextModels::TinyFirst } else { TextModels::SmallOnly }
    }

    fn resume(&self, job: Job) -> Result<()> {
        let video = catalog::video(&self.store, &job.id.video)?;
        if matches!(job.outcome, Outcome::Failed(_)) { Ok(()) } else { self.activate(job, video, None) }
    }

    /// Queues whatever is left of a job.
    fn activate(&self, job: Job, video: Video, open: Option<OpenVideo>) -> Result<()> {
        let probe = video.probe.clone();
        let needed = !job.tasks(&self.store, &probe)?.1.is_empty();
        // Opening may mean reading the whole file, so it comes before the lock, and the count is taken again after.
        let source = needed.then(|| open.map_or_else(|| catalog::reopen(&self.store, video), Ok)).transpose()?;
        let mut queue = self.queue.lock();
        if queue.iter().any(|active| active.work.job.id == job.id) {
            return Ok(());
        }
        let (total, waiting) = job.tasks(&self.store, &probe)?;
        let Some(source) = source.filter(|_| !waiting.is_empty()) else { return self.conclude(job, None) };
        has_room(&queue)?;
        let (work, schedule) = (Arc::new(Work::new(job, source)?), Schedule { waiting, running: Vec::new() });
        queue.push(Active { work, schedule, total, begun: false, awaited_until: Instant::now(), fault: None });
        self.changed.notify_all();
        Ok(())
    }

    fn conclude(&self, job: Job, fault: Option<Fault>) -> Result<()> {
        let outcome = fault.or(job.total_failure(&self.store)?).map_or(Outcome::Finished, Outcome::Failed);
        Job { outcome, ..job }.save(&self.store, false)
    }

    fn lane(&self) {
        let mut connections = Connections::default();
        let mut last: Option<(Weak<Work>, Task)> = None;
        let mut queue = self.queue.lock();
        loop {
            let last_for = |active: &Active| {
                last.as_ref().filter(|(work, _)| work.as_ptr() == Arc::as_ptr(&active.work)).map(|(_, task)| *task)
            };
            let now = Instant::now();
            let choices =
                queue.iter_mut().filter_map(|active| Some((active.schedule.choose(last_for(active))?, active)));
            // Callers who are waiting share the lanes. Other jobs get what is left, oldest first.
            let turn =
                |active: &Active| if active.awaited_until > now { active.schedule.running.len() } else { usize::MAX };
            let Some((task, active)) = choices.min_by_key(|(_, active)| turn(active)) else {
                if queue.is_empty() {
                    connections = Connections::default();
                }
                if self.changed.wait_for(&mut queue, IDLE).timed_out() && queue.is_empty() {
                    self.senses.stop();
                }
                continue;
            };
            if last_for(active).is_none() {
                connections = Connections::default();
            }
            active.schedule.waiting.remove(&task);
            active.schedule.running.push(task);
            active.begun = true;
            let work = active.work.clone();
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
            self.task_done(
                &mut queue,
                &work,
                task,
                result.unwrap_or_else(|_| Err(Code::InternalError.because("The analysis hit a bug."))),
            );
        }
    }

    fn task_done(&self, queue: &mut Vec<Active>, work: &Arc<Work>, task: Task, result: Result<()>) {
        let Some(index) = queue.iter().position(|active| Arc::ptr_eq(&active.work, work)) else { return };
        let active = &mut queue[index];
        active.schedule.running.retain(|&running| running != task);
        if let Err(fault) = result {
            active.schedule.waiting.clear();
            active.fault.get_or_insert(fault);
        }
        if active.schedule.left() == 0
            && let Err(fault) = self.conclude(work.job.clone(), queue.remove(index).fault)
        {
            eprintln!("video-evidence: {fault}");
        }
        self.changed.notify_all();
    }
}

impl Active {
    fn progress(&self) -> Progress {
        let is_running = |like: fn(&Task) -> bool| self.schedule.running.iter().any(like);
        let hearing = is_running(|task| matches!(task, Task::Survey | Task::Hear(_)));
        let stage = match (self.begun, hearing, is_running(|task| matches!(task, Task::Watch(_)))) {
            (false, ..) => "queued",
            (_, true, true) => "listening and watching",
            (_, true, false) => "listening",
            (_, false, true) => "watching",
            _ if self.schedule.running.is_empty() => "waiting its turn",
            _ => "making the sheet",
        };
        Progress {
            status: if self.begun { Status::Running } else { Status::Queued },
            fraction: 1.0 - self.schedule.results_left() as f32 / self.total as f32,
            stage: self.work.fetching.lock().clone().unwrap_or_else(|| stage.to_owned()),
        }
    }
}

fn has_room(queue: &[Active]) -> Result<()> {
    let full = || {
        Code::ResourceLimit
            .because(format!("{MOST_JOBS} jobs are queued, which is the limit; try again when some are done."))
    };
    (queue.len() < MOST_JOBS).then_some(()).ok_or_else(full)
}

fn handed(file: Option<File>) -> Result<File> {
    file.ok_or_else(|| Code::InternalError.because("The file did not arrive with the request."))
}
