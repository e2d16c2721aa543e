//! Runs commands: a few at a time, each once however often it comes, and none past its deadline.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http::HeaderValue;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::bridge::{self, Handler, Reply, ReplyKind};
use crate::command::Command;
use crate::control::Control;
use crate::delivery::deliver;
use crate::problem::Problem;
use crate::state::State;

const MOST_AT_ONCE: usize = 10;
const MOST_WAITING: usize = 20;
const REMEMBERED: (NonZeroUsize, Duration) = (NonZeroUsize::new(1024).expect("not zero"), Duration::from_secs(600));

pub struct Runner {
    pub handler: Handler,
    pub state: Mutex<State>,
    turns: Semaphore,
    /// How many commands are waiting or running.
    held: watch::Sender<usize>,
    seen: Mutex<Seen>,
}

/// By request id.
struct Seen {
    /// With each shard token that it came under. The answer goes to them all.
    unanswered: HashMap<String, Vec<HeaderValue>>,
    delivered: LruCache<String, Instant>,
}

impl Runner {
    pub fn new(handler: Handler) -> Self {
        let seen = Mutex::new(Seen { unanswered: HashMap::new(), delivered: LruCache::new(REMEMBERED.0) });
        Self {
            handler,
            state: Mutex::default(),
            turns: Semaphore::new(MOST_AT_ONCE),
            held: watch::Sender::new(0),
            seen,
        }
    }

    /// How many more commands may be asked for, once that is any.
    pub async fn room(&self) -> usize {
        let held = self.held_at_most(MOST_AT_ONCE + MOST_WAITING - 1).await;
        MOST_WAITING - held.saturating_sub(MOST_AT_ONCE)
    }

    pub async fn held_at_most(&self, most: usize) -> usize {
        self.held.subscribe().wait_for(|&held| held <= most).await.map_or(0, |held| *held)
    }

    pub fn accept(self: &Arc<Self>, control: Arc<Control>, command: Command) {
        let mut seen = self.seen.lock();
        if seen.delivered.peek(&command.request_id).is_some_and(|at| at.elapsed() < REMEMBERED.1) {
            return;
        }
        let tokens = seen.unanswered.entry(command.request_id.clone()).or_default();
        let is_repeat = !tokens.is_empty();
        if !tokens.contains(&command.shard_token) {
            tokens.push(command.shard_token.clone());
        }
        if is_repeat {
            return;
        }
        self.held.send_modify(|held| *held += 1);
        self.state.lock().note_command();
        let runner = self.clone();
        tokio::spawn(async move {
            // The timer alone would let an expired command take its first step.
            let outcome = match Instant::now() < command.deadline {
                true => tokio::time::timeout_at(command.deadline, runner.run(&control, &command)).await.ok().flatten(),
                false => None,
            };
            if outcome.is_none() {
                runner.seen.lock().unanswered.remove(&command.request_id);
            }
            runner.state.lock().note_outcome(outcome);
            runner.held.send_modify(|held| *held -= 1);
        });
    }

    /// None if its time ran out.
    async fn run(&self, control: &Control, command: &Command) -> Option<Result<(), Problem>> {
        let _turn = self.turns.acquire().await.ok().filter(|_| Instant::now() < command.deadline)?;
        let (mut replies, mut notifies) = (bridge::replies(&self.handler, command).await, true);
        loop {
            let reply = replies.next().await?;
            if reply.kind != ReplyKind::JsonrpcNotify {
                return Some(self.answer(control, command, &reply).await);
            }
            // After one is lost the rest are left out, and the answer still goes.
            notifies = notifies && deliver(control, command, &command.shard_token, &reply).await.is_ok();
        }
    }

    async fn answer(&self, control: &Control, command: &Command, reply: &Reply) -> Result<(), Problem> {
        let (mut outcomes, id) = (Vec::<Result<(), Problem>>::new(), &command.request_id);
        loop {
            let token = {
                let mut seen = self.seen.lock();
                let Some(token) = seen.unanswered.get(id).and_then(|tokens| tokens.get(outcomes.len())).cloned() else {
                    seen.unanswered.remove(id);
                    // One that failed is forgotten, so that a repeat runs again.
                    let outcome = outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()));
                    return outcome.inspect(|()| _ = seen.delivered.put(id.clone(), Instant::now()));
                };
                token
            };
            outcomes.push(match deliver(control, command, &token, reply).await {
                // It has been answered already, or is no longer wanted.
                Err(Problem { status: Some(404), .. }) => Ok(()),
                Err(Problem { status: Some(413), .. }) if let Some(small) = reply.too_large() => {
                    deliver(control, command, &token, &small).await
                }
                outcome => outcome,
            });
        }
    }
}
