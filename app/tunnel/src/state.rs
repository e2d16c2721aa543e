//! What has really happened on the tunnel. Polls, commands and deliveries are kept apart, since each fails by itself.

use chrono::{DateTime, SubsecRound, Utc};

use crate::problem::Problem;

/// One failure is everyday life on a network.
const FAILURES_WORTH_A_LINE: u32 = 3;

#[derive(Clone, Default)]
pub struct State {
    pub last_good_poll: Option<DateTime<Utc>>,
    /// Since then.
    pub failed_polls: u32,
    pub poll_problem: Option<Problem>,
    pub last_command: Option<DateTime<Utc>>,
    pub last_delivery: Option<DateTime<Utc>>,
    /// Since then.
    pub delivery_problem: Option<Problem>,
    pub received: u64,
    pub delivered: u64,
    pub expired: u64,
    pub lost: u64,
    logged: Option<Logged>,
}

#[derive(Clone, PartialEq)]
enum Logged {
    Connected,
    Failing(evidence::Code),
}

impl State {
    pub fn note_poll(&mut self, problem: Option<&Problem>) {
        self.poll_problem = problem.cloned();
        match problem {
            None => {
                (self.last_good_poll, self.failed_polls) = (now(), 0);
                self.log(Logged::Connected, "Connected.");
            }
            Some(problem) => {
                self.failed_polls = self.failed_polls.saturating_add(1);
                if problem.needs_the_owner() || self.failed_polls >= FAILURES_WORTH_A_LINE {
                    self.log(Logged::Failing(problem.fault.code), &problem.fault.message);
                }
            }
        }
    }

    pub fn note_command(&mut self) {
        (self.last_command, self.received) = (now(), self.received + 1);
    }

    /// None for a command that expired.
    pub fn note_outcome(&mut self, outcome: Option<Result<(), Problem>>) {
        match outcome {
            None => self.expired += 1,
            Some(Ok(())) => {
                (self.last_delivery, self.delivery_problem, self.delivered) = (now(), None, self.delivered + 1)
            }
            Some(Err(problem)) => {
                log(&format!("An answer was lost. {}", problem.fault.message));
                (self.delivery_problem, self.lost) = (Some(problem), self.lost + 1);
            }
        }
    }

    /// Only when it is news.
    fn log(&mut self, kind: Logged, line: &str) {
        if self.logged.replace(kind.clone()) != Some(kind) {
            log(line);
        }
    }
}

pub fn log(line: &str) {
    engine::log::event(format!("Tunnel: {line}"));
}

fn now() -> Option<DateTime<Utc>> {
    Some(Utc::now().trunc_subsecs(0))
}
