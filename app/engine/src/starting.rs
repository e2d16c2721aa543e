//! Starting jobs and parts of them, and waiting for them.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use evidence::engines::SpeechEngine;
use evidence::speech::language_code;
use evidence::{Code, Depth, Fault, Options, VideoId};
use models::Model;
use store::Table;
use wire::TextModels;

use crate::api::Source;
use crate::catalog::{self, OpenVideo, Video};
use crate::engine::{Engine, Resolved};
use crate::job::{Again, Job, Outcome, jobs_of};
use crate::linking::{Opening, Revisit};
use crate::schedule::Schedule;
use crate::stages::Work;
use crate::{CacheStatus, Caller, Hearing, JobId, Part, Progress, Result, Started, Status};

/// Beside the analysis of a longer one, loading the models again costs nothing.
const LONG_VIDEO: evidence::Time = evidence::Time::secs(2 * 3600);

impl Engine {
    pub fn start_job(&self, source: Source, file: Option<File>, options: Options, refresh: bool) -> Result<Started> {
        let caller = source.caller();
        let opening = Opening { quality: Some(options.depth.quality()), with_cookies: false };
        let revisit = Revisit { afresh: refresh, to_complete: true, for_comments: options.depth == Depth::Deep };
        let Resolved { video, open, linked_at } = self.resolve(source, file, opening, revisit)?;
        let _hold = self.store.hold(&video.id);
        let sound_track = video.probe.sound_track(options.sound_track)?;
        let options = Options { sound_track, picture_side: video.picture_side(), ..options };
        let mut job = self.job_for(&video, options, refresh)?;
        let id = job.id.clone();
        if caller == Caller::Owner {
            catalog::share(&self.store, &video)?;
        }
        // Nothing is forgotten or promised before it is certain that the work can be done.
        let open = match open {
            None if refresh || !job.is_whole(&self.store, &video.probe)? => Some(self.reopen(video.clone())?),
            open => open,
        };
        let open = self.plan_to_do_better(&mut job, &video, open)?;
        let mut queue = self.queue.lock();
        if queue.find(&id, None).is_some() {
            // Saved with the caption files as they are now, so that waiting for it takes in any that have changed.
            Job { outcome: Outcome::Unfinished, ..job }.save(&self.store, true)?;
            return Ok(Started { job: id, cache_status: CacheStatus::InProgress, linked_at });
        }
        if refresh && queue.works().any(|work| work.job.id.video == id.video) {
            return Err(Code::ResourceLimit
                .because("Another analysis of this video is under way; refresh it when that is done."));
        }
        if refresh {
            queue.has_room().and_then(|()| self.check_room())?;
        }
        job.forget(&self.store, &video.probe, None, !refresh)?;
        let is_stored = job.tasks(&self.store, &video.probe, None)?.1.is_empty();
        job.outcome = if is_stored { Outcome::Finished } else { queue.has_room().map(|()| Outcome::Unfinished)? };
        job.save(&self.store, true)?;
        drop(queue);
        self.activate(job, None, video, open)?;
        let cache_status = match (refresh, is_stored) {
            (true, _) => CacheStatus::Refresh,
            (_, true) => CacheStatus::Hit,
            _ => CacheStatus::Miss,
        };
        Ok(Started { job: id, cache_status, linked_at })
    }

    /// If the video is gone or the disk is full, what is stored will do.
    fn plan_to_do_better(&self, job: &mut Job, video: &Video, open: Option<OpenVideo>) -> Result<Option<OpenVideo>> {
        let kit = self.stock.kit();
        let again = job.outdone(&self.store, &kit)?;
        let is_needless = again == Again::default();
        let open = open.or_else(|| (!is_needless).then(|| self.reopen(video.clone()).ok()).flatten());
        if is_needless || (open.is_some() && self.check_room().is_ok()) {
            job.script_readers.extend(Model::SCRIPT_READERS.into_iter().filter(|&reader| kit.has(reader)));
            job.again.hear.extend(again.hear);
            job.again.watch.extend(again.watch);
        }
        Ok(open)
    }

    /// Finds the job whose tiles a part shares, and forgets those of the part that failed. Waiting does the work.
    pub fn start_part(
        &self,
        video: &VideoId,
        part: Part,
        hearing: Hearing,
        speech_engine: Option<SpeechEngine>,
    ) -> Result<JobId> {
        let video = catalog::video(&self.store, video)?;
        let usual = self.options_for_parts(&video, speech_engine)?;
        let options = Options {
            language: hearing.language.as_deref().map(language_code).transpose()?.or(usual.language),
            sound_track: video.probe.sound_track(hearing.sound_track.or(usual.sound_track))?,
            recognition: hearing.recognition.unwrap_or(usual.recognition),
            ..usual
        };
        let mut queue = self.queue.lock();
        let job = self.job_for(&video, options, false)?;
        if queue.find(&job.id, Some(part)).is_none() {
            job.forget(&self.store, &video.probe, Some(part), true)?;
        }
        job.save(&self.store, false).map(|()| job.id)
    }

    /// Those of the last analysis, but at a depth that watches the picture, and with a link as it was last opened.
    pub fn options_for_parts(&self, video: &Video, speech_engine: Option<SpeechEngine>) -> Result<Options> {
        let standard = Options { speech_engine, ..Options::new(Depth::Standard, None, None)? };
        let options = match self.last_analysis(&video.id, None)?.map(|job| job.options) {
            Some(quick) if quick.depth.look_interval().is_none() => {
                Options { depth: standard.depth, frames: standard.frames, ..quick }
            }
            last => last.unwrap_or(standard),
        };
        Ok(Options { picture_side: video.picture_side(), ..options })
    }

    /// The job with these options, set to read the video's present caption files. It is not saved.
    pub fn job_for(&self, video: &Video, options: Options, afresh: bool) -> Result<Job> {
        let (jobs, id) = (jobs_of(&self.store, &video.id)?, JobId { video: video.id.clone(), options });
        let same = jobs.iter().find(|job| job.id == id);
        let alike = same.or(jobs.iter().rfind(|job| job.id.options.depth == id.options.depth)).filter(|_| !afresh);
        Ok(Job {
            text_models: alike.map_or_else(|| self.best_text_models(id.options.depth), |job| job.text_models),
            outcome: same.map_or(Outcome::OnlyParts, |job| job.outcome.clone()),
            caption_files: video.caption_files.clone(),
            again: same.map(|job| job.again.clone()).unwrap_or_default(),
            script_readers: same.map(|job| job.script_readers.clone()).unwrap_or_default(),
            id,
        })
    }

    pub fn last_analysis(&self, video: &VideoId, depth: Option<Depth>) -> Result<Option<JobId>> {
        let mut analyses = jobs_of(&self.store, video)?.into_iter().filter(|job| job.outcome != Outcome::OnlyParts);
        Ok(analyses.rfind(|job| depth.is_none_or(|depth| job.id.options.depth == depth)).map(|job| job.id))
    }

    /// The job last asked for, at this depth if one is given.
    pub fn find(&self, video: &VideoId, depth: Option<Depth>) -> Result<JobId> {
        catalog::video(&self.store, video)?;
        let how = if depth.is_some() { " at that depth" } else { "" };
        let none =
            || Code::NotFound.because(format!("This video has not been analysed{how}; start an analysis first."));
        self.last_analysis(video, depth)?.ok_or_else(none)
    }

    /// Waits until the job or its part is over or the time is up. Whatever is left of it is queued first.
    pub fn wait(&self, id: &JobId, part: Option<Part>, at_most: Duration) -> Result<Progress> {
        let deadline = Instant::now() + at_most;
        let mut fault = None;
        // Twice, since what was under way may have begun before a caption file changed or a failed tile was forgotten.
        for _ in 0..2 {
            let running = self.queue.lock().find(id, part).map(|active| active.work.clone());
            let Some(work) = (if running.is_some() { running } else { self.resume(self.job(id)?, part)? }) else {
                break;
            };
            let mut queue = self.queue.lock();
            while let Some(active) = queue.find(id, part) {
                active.await_until(deadline);
                if Instant::now() >= deadline {
                    return Ok(active.progress());
                }
                self.changed.wait_until(&mut queue, deadline);
            }
            drop(queue);
            if part.is_none() {
                self.update_pin(&work);
            }
            fault = work.fault.get().cloned();
            if fault.is_some() {
                break;
            }
        }
        let fault = match (part, self.job(id)?.outcome) {
            (Some(_), _) => fault,
            (None, Outcome::Failed(fault)) => Some(fault),
            (None, Outcome::Finished) => None,
            (None, Outcome::Unfinished | Outcome::OnlyParts) => {
                fault.or_else(|| Some(Code::StorageError.because("The results could not be stored.")))
            }
        };
        let stage = if fault.is_some() { "failed" } else { "completed" }.into();
        Ok(Progress { status: fault.map_or(Status::Completed, Status::Failed), fraction: 1.0, stage })
    }

    /// Carries on with every job that an earlier process left. One whose file has gone says so when it is asked for.
    pub fn resume_all(&self) -> Result<()> {
        let jobs = self.store.all::<Vec<Job>>(Table::Jobs)?.into_iter().flatten();
        jobs.filter(|job| job.outcome == Outcome::Unfinished).for_each(|job| drop(self.resume(job, None)));
        Ok(())
    }

    /// Ends all work on a video, and returns when the tasks in hand are done. What has been found stays.
    pub fn stop_work(&self, video: &VideoId, why: Fault) {
        let mut queue = self.queue.lock();
        loop {
            for work in queue.cancel(video, &why).into_iter().filter(|work| work.part.is_none()) {
                self.conclude(work.job.clone(), Some(why.clone())).unwrap_or_else(disk::log::event);
            }
            self.changed.notify_all();
            if queue.works().all(|work| work.job.id.video != *video) {
                return;
            }
            self.changed.wait(&mut queue);
        }
    }

    pub fn job(&self, id: &JobId) -> Result<Job> {
        let found = jobs_of(&self.store, &id.video)?.into_iter().find(|job| job.id == *id);
        found.ok_or_else(|| Code::NotFound.because("There is no such job; start an analysis first."))
    }

    fn best_text_models(&self, depth: Depth) -> TextModels {
        let has_tiny = self.stock.has_tiny_text_models();
        if has_tiny && depth != Depth::Deep { TextModels::TinyFirst } else { TextModels::SmallOnly }
    }

    fn resume(&self, job: Job, part: Option<Part>) -> Result<Option<Arc<Work>>> {
        let video = job.video(&self.store)?;
        let outcome = part.is_none().then(|| job.outcome.clone());
        match outcome {
            Some(Outcome::Failed(_)) => Ok(None),
            // A window may have left it something to do again. What is stored can be read without the file.
            Some(Outcome::Finished) => self.activate(job, None, video, None).or_else(|fault| {
                if matches!(fault.code, Code::SourceUnavailable | Code::DiskFull) { Ok(None) } else { Err(fault) }
            }),
            _ => self.activate(job, part, video, None),
        }
    }

    /// Queues whatever is left of a job or its part, and returns that work.
    fn activate(
        &self,
        job: Job,
        part: Option<Part>,
        video: Video,
        open: Option<OpenVideo>,
    ) -> Result<Option<Arc<Work>>> {
        let (probe, hold) = (video.probe.clone(), self.store.hold(&video.id));
        let mut tasks = job.tasks(&self.store, &probe, part)?;
        if !tasks.1.is_empty() {
            self.check_room().inspect_err(|_| self.is_starved.store(true, Relaxed))?;
        }
        // Opening may mean reading the whole file, so it comes before the lock, and the count is taken again after.
        let source = (!tasks.1.is_empty()).then(|| open.map_or_else(|| self.reopen(video), Ok)).transpose()?;
        let mut queue = self.queue.lock();
        if let Some(active) = queue.find(&job.id, part) {
            return Ok(Some(active.work.clone()));
        }
        if source.is_some() {
            tasks = job.tasks(&self.store, &probe, part)?;
        }
        match (source, tasks) {
            (Some(source), (total, waiting)) if !waiting.is_empty() => {
                let acceleration = self.stock.tuning().map(|tuning| tuning.acceleration()).unwrap_or_default();
                let is_long = part.is_none() && probe.duration > LONG_VIDEO && job.id.options.depth != Depth::Quick;
                let work = Arc::new(Work::new(job, part, source, hold, acceleration));
                queue.push(work.clone(), Schedule { waiting, running: Vec::new(), is_long }, total)?;
                self.changed.notify_all();
                Ok(Some(work))
            }
            _ if part.is_some() => Ok(None),
            _ => self.conclude(job, None).map(|()| None),
        }
    }

    /// The caller holds the queue's lock. A job that a full disk has stopped stays unfinished.
    pub fn conclude(&self, job: Job, fault: Option<Fault>) -> Result<()> {
        let saved = match fault {
            Some(full) if full.code == Code::DiskFull => Err(full),
            _ => {
                let plain = Job { again: Again::default(), ..self.job(&job.id)? };
                // A result that is whole is not lost by a failed attempt to do better.
                let stands =
                    job.again != plain.again && plain.is_whole(&self.store, &plain.video(&self.store)?.probe)?;
                let fault = fault.filter(|_| !stands).or(job.total_failure(&self.store)?);
                Job { outcome: fault.map_or(Outcome::Finished, Outcome::Failed), ..plain }.save(&self.store, false)
            }
        };
        self.is_starved.fetch_or(saved.as_ref().is_err_and(|fault| fault.code == Code::DiskFull), Relaxed);
        saved
    }
}
