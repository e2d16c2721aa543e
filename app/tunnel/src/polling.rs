//! Keeps one poll in flight for as long as the tunnel is set up, and follows its settings as they change.

use std::sync::Arc;
use std::time::Duration;

use engine::Settings;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::{Instant, sleep, sleep_until};

use crate::control::{Config, Control};
use crate::running::Runner;
use crate::state::{State, log};
use crate::{backoff, bridge};

const LONG_POLL: Duration = Duration::from_secs(30);
/// For the first, and after a failure, so that the status is soon known.
const SHORT_POLL: Duration = Duration::from_secs(1);
/// So that a proxy which answers at once cannot make us spin.
const BETWEEN_EMPTY_POLLS: Duration = Duration::from_millis(200);
const WHEN_REFUSED: Duration = Duration::from_secs(60);
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const TO_FINISH: Duration = Duration::from_secs(5);

pub struct Tunnel(pub(crate) Arc<Runner>);

impl Tunnel {
    pub fn new(service: mcp::Service) -> Self {
        Self(Arc::new(Runner::new(bridge::handler(service))))
    }

    /// Only one process may do this for a tunnel, or they would split its commands between them.
    pub async fn poll_for_ever(&self) -> ! {
        let mut complaint = None;
        loop {
            match Settings::load()
                .and_then(|settings| Config::of(&settings))
                .and_then(|config| config.map(Control::new).transpose())
            {
                Ok(Some(control)) => self.poll_until_changed(&control).await,
                unusable => {
                    let fault = unusable.err();
                    fault
                        .iter()
                        .filter(|&fault| complaint.as_ref() != Some(fault))
                        .for_each(|fault| log(&fault.message));
                    complaint = fault;
                    sleep(BETWEEN_LOOKS).await;
                }
            }
        }
    }

    /// Once polling has stopped: gives the commands in hand a moment to be answered.
    pub async fn finish(&self) {
        let _ = tokio::time::timeout(TO_FINISH, self.0.held_at_most(0)).await;
    }

    async fn poll_until_changed(&self, control: &Arc<Control>) {
        let (runner, mut wait) = (&self.0, SHORT_POLL);
        *runner.state.lock() = State::default();
        loop {
            let (room, began) = (runner.room().await, Instant::now());
            // A poll is never dropped for a change of settings, since commands may be on their way in it.
            let polled = tokio::select! {
                polled = control.poll(room, wait) => polled,
                () = woken_from_sleep() => {
                    control.drop_connections();
                    wait = SHORT_POLL;
                    continue;
                }
            };
            runner.state.lock().note_poll(polled.as_ref().err());
            wait = if polled.is_ok() { LONG_POLL } else { SHORT_POLL };
            let next = match polled {
                Ok(commands) => {
                    let is_fruitful = commands.iter().any(Result::is_ok);
                    for command in commands {
                        command.map_or_else(|skipped| log(&skipped), |command| runner.accept(control.clone(), command));
                    }
                    if is_fruitful { began } else { began + BETWEEN_EMPTY_POLLS }
                }
                Err(problem) if problem.needs_the_owner() => Instant::now() + WHEN_REFUSED,
                Err(problem) => Instant::now() + backoff::pause(runner.state.lock().failed_polls, problem.retry_after),
            };
            // The commands just accepted start before the settings are read.
            tokio::task::yield_now().await;
            loop {
                // A slip elsewhere in the settings is no reason to stop.
                if Settings::load()
                    .is_ok_and(|settings| Config::of(&settings).ok().flatten().as_ref() != Some(&control.config))
                {
                    return;
                }
                if Instant::now() >= next {
                    break;
                }
                sleep_until(next.min(Instant::now() + BETWEEN_LOOKS)).await;
            }
        }
    }
}

/// Ends when the machine has been suspended. Its connections are dead then, and its timers have stood still.
async fn woken_from_sleep() {
    let slept = || clock_gettime(ClockId::Boottime).tv_sec - clock_gettime(ClockId::Monotonic).tv_sec;
    let before = slept();
    while slept() - before < 5 {
        sleep(BETWEEN_LOOKS * 2).await;
    }
}
