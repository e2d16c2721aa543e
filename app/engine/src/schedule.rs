//! Decides which task of a job a free lane takes next.

use std::collections::BTreeSet;

use evidence::Tile;

/// In the order in which they are preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Preview,
    FetchModels,
    /// Samples the video for its language.
    Survey,
    /// Finds the caption tracks and checks them against the sound.
    Captions,
    /// One part of the sheet's frames.
    Frames(usize),
    Compose,
    Hear(Tile),
    Watch(Tile),
}

impl Task {
    fn waits_for(self, other: Self) -> bool {
        match (self, other) {
            (Self::Preview | Self::FetchModels, _) => false,
            (_, Self::FetchModels)
            | (Self::Hear(_) | Self::Captions, Self::Survey)
            | (Self::Hear(_), Self::Captions) => true,
            (Self::Frames(_) | Self::Compose, Self::Watch(_)) | (Self::Compose, Self::Frames(_)) => true,
            _ => false,
        }
    }

    fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

#[derive(Default)]
pub struct Schedule {
    pub waiting: BTreeSet<Task>,
    pub running: Vec<Task>,
    /// Hours of looks take much room to fold, so the sheet then waits until the models can be unloaded.
    pub is_long: bool,
}

impl Schedule {
    pub fn left(&self) -> usize {
        self.waiting.len() + self.running.len()
    }

    /// The check for models is made anew each time a job resumes, so counting it would set progress back.
    pub fn results_left(&self) -> usize {
        self.waiting.iter().chain(&self.running).filter(|&&task| task != Task::FetchModels).count()
    }

    pub fn needs_models(&self) -> bool {
        !self.is_long
            || self.waiting.iter().chain(&self.running).any(|task| !matches!(task, Task::Frames(_) | Task::Compose))
    }

    /// `last` is what the lane has just done for this job.
    pub fn choose(&self, last: Option<Task>) -> Option<Task> {
        let ready = |task: &Task| {
            let is_held = self.is_long && matches!(task, Task::Frames(_)) && self.needs_models();
            !is_held && !self.waiting.iter().chain(&self.running).any(|&other| task.waits_for(other))
        };
        let first =
            |like: Task| self.waiting.range(like..).next().copied().filter(|task| task.is_like(like) && ready(task));
        let unattended = |task: &Task| !self.running.iter().any(|other| other.is_like(*task));
        let (hear, watch) = (first(Task::Hear(Tile(0))), first(Task::Watch(Tile(0))));
        let onward = match last {
            // The decoder is already there, where any other tile would start from a key frame.
            Some(Task::Watch(tile)) => Some(Task::Watch(tile.next())).filter(|task| self.waiting.contains(task)),
            _ => None,
        };
        // Speech and picture each keep a lane, so that the timeline fills from its start. Spare lanes go to the
        // picture first, which needs no second copy of a speech model.
        (self.waiting.range(..Task::Hear(Tile(0))).copied().find(ready))
            .or(onward)
            .or(hear.filter(unattended))
            .or(watch.filter(unattended))
            .or(watch.and_then(|_| self.middle_of_longest_unwatched()))
            .or(hear)
    }

    fn middle_of_longest_unwatched(&self) -> Option<Task> {
        let unwatched: Vec<Task> = self.waiting.range(Task::Watch(Tile(0))..).copied().collect();
        let runs = unwatched.chunk_by(|a, b| matches!((a, b), (Task::Watch(a), Task::Watch(b)) if a.next() == *b));
        runs.max_by_key(|run| run.len()).map(|run| run[run.len() / 2])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_any_number_of_lanes_every_task_runs_once_and_after_what_it_needs() {
        for (lanes, is_long) in (1..=5).flat_map(|lanes| [(lanes, false), (lanes, true)]) {
            let tiles = (0..9).flat_map(|tile| [Task::Hear(Tile(tile)), Task::Watch(Tile(tile))]);
            let others =
                [Task::Preview, Task::FetchModels, Task::Survey, Task::Frames(0), Task::Frames(1), Task::Compose];
            let mut schedule = Schedule { waiting: tiles.chain(others).collect(), running: Vec::new(), is_long };
            let (mut finished, mut last) = (Vec::<Task>::new(), None);
            while schedule.left() > 0 {
                while schedule.running.len() < lanes
                    && let Some(task) = schedule.choose(last.take())
                {
                    assert!(schedule.waiting.remove(&task));
                    schedule.running.push(task);
                }
                last = Some(schedule.running.remove(finished.len() * 7 % schedule.running.len()));
                finished.extend(last);
            }
            let place = |task: Task| finished.iter().position(|&other| other == task).unwrap();
            assert_eq!(finished.len(), 24);
            for tile in (0..9).map(Tile) {
                assert!(!is_long || place(Task::Hear(tile)) < place(Task::Frames(0)));
                assert!(
                    place(Task::FetchModels) < place(Task::Survey) && place(Task::Survey) < place(Task::Hear(tile))
                );
                assert!(
                    place(Task::Watch(tile)) < place(Task::Frames(0)) && place(Task::Frames(1)) < place(Task::Compose)
                );
            }
        }
    }
}
