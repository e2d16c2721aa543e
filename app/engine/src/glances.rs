//! Decoders that stay warm for quick looks at a video. They do not queue behind jobs, whose tasks take seconds.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evidence::VideoId;
use lru::LruCache;
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use wire::DecoderRequest;

use crate::catalog::{self, OpenVideo, Video};
use crate::engine::Engine;
use crate::lane::{Connections, Lane};
use crate::workers::Worker;
use crate::{FramesAsked, Pictured, Result};

const MOST_OPEN: NonZeroUsize = NonZeroUsize::new(3).expect("not zero");
const MOST_PICTURES: NonZeroUsize = NonZeroUsize::new(8).expect("not zero");
/// Each may use the whole thread budget, so more at once would only cost memory.
const MOST_AT_ONCE: usize = 3;

pub struct Glances {
    open: Mutex<LruCache<VideoId, Arc<Glance>>>,
    /// With the revision of the video that they were chosen at.
    pub pictures: Mutex<LruCache<(FramesAsked, u64), Pictured>>,
    at_work: Mutex<usize>,
    freed: Condvar,
}

struct Glance {
    source: OpenVideo,
    decoder: Worker,
    idle: Mutex<Vec<Connections>>,
    used: Mutex<Instant>,
}

struct Turn<'a>(&'a Glances);

impl Default for Glances {
    fn default() -> Self {
        let (open, pictures) = (LruCache::new(MOST_OPEN).into(), LruCache::new(MOST_PICTURES).into());
        Self { open, pictures, at_work: Mutex::new(0), freed: Condvar::new() }
    }
}

impl Glances {
    pub fn close_unused(&self, for_at_least: Duration) {
        let mut open = self.open.lock();
        while open.peek_lru().is_some_and(|(_, oldest)| oldest.used.lock().elapsed() >= for_at_least) {
            open.pop_lru();
        }
    }

    fn warm(&self, video: &Video) -> Option<Arc<Glance>> {
        let serves =
            |open: &OpenVideo| open.check_unchanged().is_ok() && open.video.picture_side() == video.picture_side();
        self.open.lock().get(&video.id).cloned().filter(|glance| serves(&glance.source))
    }

    pub fn close(&self, video: &VideoId) {
        self.open.lock().pop(video);
    }

    fn turn(&self) -> Turn<'_> {
        let mut at_work = self.at_work.lock();
        self.freed.wait_while(&mut at_work, |at_work| *at_work >= MOST_AT_ONCE);
        *at_work += 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.at_work.lock() -= 1;
        self.0.freed.notify_one();
    }
}

impl Engine {
    /// Asks a video's decoder several things at once, each on a thread of its own.
    pub fn glance<T: DeserializeOwned + Send>(&self, video: &VideoId, requests: &[DecoderRequest]) -> Result<Vec<T>> {
        let video = catalog::video(&self.store, video)?;
        let glance =
            self.glances.warm(&video).map_or_else(|| self.reopen(video).map(|open| self.keep_warm(open)), Ok)?;
        let _turn = self.glances.turn();
        let ask = |request: &DecoderRequest| {
            let mut connections = glance.idle.lock().pop().unwrap_or_default();
            let answer = Lane { decoder: &glance.decoder, senses: &self.senses, connections: &mut connections }
                .decode(request)?;
            glance.idle.lock().push(connections);
            Ok(answer)
        };
        // A crash breaks every connection to the decoder.
        let twice = |request: &DecoderRequest| {
            ask(request).or_else(|fault: evidence::Fault| {
                if fault.code.is_hindrance() {
                    return Err(fault);
                }
                glance.idle.lock().clear();
                ask(request)
            })
        };
        let answers = std::thread::scope(|scope| {
            let threads: Vec<_> = requests.iter().map(|request| scope.spawn(|| twice(request))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        *glance.used.lock() = Instant::now();
        glance.source.check_unchanged().and(answers)
    }

    pub fn glance_once<T: DeserializeOwned + Send>(&self, video: &VideoId, request: DecoderRequest) -> Result<T> {
        self.glance(video, &[request]).map(|mut answers| answers.remove(0))
    }

    /// For a file that the caller opened, and that the engine might not be able to.
    pub fn glance_at(&self, source: OpenVideo) {
        if self.glances.warm(&source.video).is_none() {
            self.keep_warm(source);
        }
    }

    fn keep_warm(&self, source: OpenVideo) -> Arc<Glance> {
        let decoder = Worker::decoder(source.input.clone());
        let glance = Arc::new(Glance { source, decoder, idle: Mutex::default(), used: Instant::now().into() });
        self.glances.open.lock().put(glance.source.video.id.clone(), glance.clone());
        glance
    }
}
