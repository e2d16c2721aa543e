//! The work that is under way, and which of its tasks a free lane takes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use evidence::{Code, Fault, VideoId};

use crate::catalog::Video;
use crate::schedule::{Schedule, Task};
use crate::stages::Work;
use crate::{Activity, JobId, Part, Progress, Result, Status};

const MOST_JOBS: usize = 64;
/// A caller who polls counts as waiting between its calls too.
const STILL_WAITING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Queue(Vec<Active>);

pub struct Active {
    pub work: Arc<Work>,
    schedule: Schedule,
    total: usize,
    /// When its first task was taken, and how many results were left then.
    begun: Option<(Instant, usize)>,
    awaited_until: Instant,
}

/// What a lane did last.
pub type Last = Option<(Weak<Work>, Task)>;

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether all that is left is the sheets of long videos.
    pub fn can_spare_models(&self) -> bool {
        !self.is_empty() && self.0.iter().all(|active| !active.schedule.needs_models())
    }

    pub fn works(&self) -> impl Iterator<Item = &Work> {
        self.0.iter().map(|active| &*active.work)
    }

    pub fn find(&mut self, job: &JobId, part: Option<Part>) -> Option<&mut Active> {
        self.0.iter_mut().find(|active| active.work.job.id == *job && active.work.part == part)
    }

    pub fn has_room(&self) -> Result<()> {
        let full = || {
            Code::ResourceLimit
                .because(format!("{MOST_JOBS} jobs are queued, which is the limit; try again when some are done."))
        };
        (self.0.len() < MOST_JOBS).ok_or_else(full)
    }

    /// `total` counts the tasks that make a result, those already done too.
    pub fn push(&mut self, work: Arc<Work>, schedule: Schedule, total: usize) -> Result<()> {
        self.has_room()?;
        self.0.push(Active { work, schedule, total, begun: None, awaited_until: Instant::now() });
        Ok(())
    }

    /// Callers who are waiting share the lanes, and a part goes before a whole video. Other jobs get what is left,
    /// oldest first.
    pub fn take(&mut self, last: &Last) -> Option<(Arc<Work>, Task)> {
        let last_for = |active: &Active| {
            last.as_ref().filter(|(work, _)| work.as_ptr() == Arc::as_ptr(&active.work)).map(|(_, task)| *task)
        };
        let choices = self.0.iter_mut().filter_map(|active| Some((active.schedule.choose(last_for(active))?, active)));
        let now = Instant::now();
        let turn = |active: &Active| match active.awaited_until > now {
            true => (usize::from(active.work.part.is_none()), active.schedule.running.len()),
            false => (usize::MAX, 0),
        };
        let (task, active) = choices.min_by_key(|(_, active)| turn(active))?;
        active.schedule.waiting.remove(&task);
        active.schedule.running.push(task);
        active.begun.get_or_insert((Instant::now(), active.schedule.results_left()));
        Some((active.work.clone(), task))
    }

    /// No further task on this video is begun. Returns the works that no lane is at, and so are over now.
    pub fn cancel(&mut self, video: &VideoId, why: &Fault) -> Vec<Arc<Work>> {
        for active in self.0.iter_mut().filter(|active| active.work.job.id.video == *video) {
            active.schedule.waiting.clear();
            active.work.fault.get_or_init(|| why.clone());
        }
        self.0.extract_if(.., |active| active.schedule.left() == 0).map(|active| active.work).collect()
    }

    pub fn activity(&self) -> Vec<Activity> {
        let activity = |active: &Active| {
            let Video { id, title, .. } = &active.work.source.video;
            Activity {
                video: id.clone(),
                title: title.clone(),
                progress: active.progress(),
                time_left: active.time_left(),
            }
        };
        self.0.iter().map(activity).collect()
    }

    /// Of its last whole analysis that is under way.
    pub fn progress_of(&self, video: &VideoId) -> Option<Progress> {
        self.0
            .iter()
            .rfind(|active| active.work.job.id.video == *video && active.work.part.is_none())
            .map(Active::progress)
    }

    /// Says whether that was the work's last task. An error ends the work.
    pub fn finish(&mut self, work: &Arc<Work>, task: Task, result: Result<()>) -> bool {
        let Some(index) = self.0.iter().position(|active| Arc::ptr_eq(&active.work, work)) else { return false };
        let schedule = &mut self.0[index].schedule;
        schedule.running.retain(|&running| running != task);
        if let Err(fault) = result {
            schedule.waiting.clear();
            work.fault.get_or_init(|| fault);
        }
        let is_over = schedule.left() == 0;
        if is_over {
            self.0.remove(index);
        }
        is_over
    }
}

impl Active {
    pub fn await_until(&mut self, deadline: Instant) {
        self.awaited_until = self.awaited_until.max(deadline + STILL_WAITING);
    }

    fn time_left(&self) -> Option<Duration> {
        const FEWEST_FOR_A_PACE: usize = 4;
        let ((began, at_first), left) = (self.begun?, self.schedule.results_left());
        let done = at_first.checked_sub(left).filter(|&done| done >= FEWEST_FOR_A_PACE)?;
        Some(began.elapsed().mul_f64(left as f64 / done as f64))
    }

    pub fn progress(&self) -> Progress {
        let is_running = |like: fn(&Task) -> bool| self.schedule.running.iter().any(like);
        let hearing = is_running(|task| matches!(task, Task::Survey | Task::Captions | Task::Hear(_)));
        let stage = match (self.begun.is_some(), hearing, is_running(|task| matches!(task, Task::Watch(_)))) {
            (false, ..) => "queued",
            (_, true, true) => "listening and watching",
            (_, true, false) => "listening",
            (_, false, true) => "watching",
            _ if self.schedule.running.is_empty() => "waiting its turn",
            _ => "making the sheet",
        };
        Progress {
            status: if self.begun.is_some() { Status::Running } else { Status::Queued },
            fraction: 1.0 - self.schedule.results_left() as f32 / self.total as f32,
            stage: self.work.fetching.lock().clone().unwrap_or_else(|| stage.to_owned()),
        }
    }
}
