//! One stream as a sparse file, which any number of threads read while it fills. No byte is fetched twice while there is room to keep it.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use evidence::{Code, Fault, Span};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rangemap::RangeSet;
use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::{Head, SegmentIndex};
use crate::Result;
use crate::link::Site;

const HEAD: u64 = 1 << 16;
/// YouTube slows any range over 10 MiB. A far smaller one lets a reader who comes later find its bytes unclaimed.
const LONGEST_RANGE: u64 = 2 << 20;
/// A read of missing bytes fetches this many, and twice as many each time while it goes straight on.
const SHORTEST_RANGE: u64 = 32 << 10;
const SAVE_AFTER: u64 = 8 << 20;
/// Those who were waiting for the same bytes share a failure, and do not each try again.
const FAILURE_SHARED: Duration = Duration::from_millis(500);

pub struct Stream {
    path: PathBuf,
    file: File,
    /// None for a file that is whole.
    origin: Option<Origin>,
    index: Option<SegmentIndex>,
    state: Mutex<State>,
    changed: Condvar,
    /// Held while the map is written or bytes are given up, and taken before `state`.
    mapping: Mutex<()>,
}

#[derive(Default)]
struct State {
    stored: Stored,
    unsaved: u64,
    longest_range: u64,
    /// What has been read, and so is the first to be given up.
    consumed: RangeSet<u64>,
    /// On its way.
    claimed: RangeSet<u64>,
    failure: Option<(Instant, Fault)>,
    is_replaced: bool,
}

/// Kept beside the file.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    length: u64,
    present: RangeSet<u64>,
}

/// One reader's way through a stream.
pub struct Reader {
    pub stream: Arc<Stream>,
    /// The last range that it had to fetch.
    last: Range<u64>,
}

/// Fetches while it is held.
pub struct Ahead(#[expect(dead_code, reason = "its fetching thread watches for it to go")] Arc<()>);

impl Stream {
    pub(super) fn ranged(path: &Path, origin: Origin) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(Fault::unwritable(path))?;
        let length = file.metadata().map_err(Fault::unwritable(path))?.len();
        let kept = fs::read(map_of(path)).ok().and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
        Self::open(path, file, kept.filter(|kept| kept.length == length).unwrap_or_default(), Some(origin), true)
    }

    /// A file that holds all of a stream from this site.
    pub fn whole(path: &Path, site: Site) -> Result<Self> {
        let file = File::open(path).map_err(Fault::unwritable(path))?;
        let length = file.metadata().map_err(Fault::unwritable(path))?.len();
        let stored = Stored { length, present: RangeSet::from_iter((length > 0).then_some(0..length)) };
        Self::open(path, file, stored, None, site != Site::Other && length > 0)
    }

    fn open(path: &Path, file: File, stored: Stored, origin: Option<Origin>, may_have_index: bool) -> Result<Self> {
        // The time of its last use decides what is removed first.
        let _ = file.set_modified(std::time::SystemTime::now());
        // The ranges that are on their way at once must fit in a small quota too.
        let longest_range = origin.as_ref().map_or(0, |origin| LONGEST_RANGE.min(origin.quota() / 32));
        let (state, (changed, mapping)) =
            (Mutex::new(State { stored, longest_range, ..State::default() }), Default::default());
        let mut stream = Self { path: path.to_owned(), file, origin, index: None, state, changed, mapping };
        if !may_have_index {
            return Ok(stream);
        }
        let mut wanted = HEAD;
        loop {
            stream.fill(0..wanted, true, &|| true)?;
            let mut head = vec![0; wanted.min(stream.length()) as usize];
            stream.file.read_exact_at(&mut head, 0).map_err(Fault::unwritable(&stream.path))?;
            match Head::read(&head, stream.length()) {
                Head::Needs(bytes) => wanted = bytes.max(wanted + HEAD),
                Head::Plain => break,
                Head::Indexed(index) => {
                    stream.index = Some(index);
                    break;
                }
            }
        }
        stream.save();
        Ok(stream)
    }

    pub fn length(&self) -> u64 {
        self.state.lock().stored.length
    }

    pub fn index(&self) -> Option<&SegmentIndex> {
        self.index.as_ref()
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.state.lock().is_replaced
    }

    /// Those who have it open read on, and the next to open it starts from nothing.
    pub(super) fn discard(&self) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_replaced, true) {
            remove(&self.path);
        }
    }

    /// Gives up the bytes that have been read, or all of them. Whoever needs them again fetches them again.
    pub(super) fn shed(&self, all: bool) {
        let (_mapping, mut state) = (self.mapping.lock(), self.state.lock());
        let consumed = std::mem::take(&mut state.consumed);
        let doomed = if all { state.stored.present.clone() } else { consumed };
        if self.origin.is_none() || state.is_replaced || doomed.is_empty() {
            return;
        }
        // The map goes first, so that it never names bytes that are gone.
        if fs::remove_file(map_of(&self.path)).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            return;
        }
        state.unsaved += 1;
        for range in doomed {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if fallocate(&self.file, hole, range.start, range.end - range.start).is_ok() {
                state.stored.present.remove(range);
            }
        }
    }

    /// Starts fetching the bytes of these spans, in order. A failure is left for whoever reads them to meet.
    pub fn read_ahead(self: &Arc<Self>, spans: &[Span], is_awaited: bool) -> Ahead {
        let ranges = Vec::from_iter(self.index.iter().flat_map(|index| spans.iter().map(|&span| index.bytes(span))));
        let (stream, held) = (self.clone(), Arc::new(()));
        let holder: Weak<()> = Arc::downgrade(&held);
        let mut state = self.state.lock();
        // Claimed before this returns, so that the reader waits for it and does not ask for a sliver of its own.
        let first = ranges.iter().find_map(|range| state.claim(range.clone()));
        if let Some(first) = first {
            std::thread::spawn(move || {
                stream.fetch(first, is_awaited)?;
                ranges.into_iter().try_for_each(|range| stream.fill(range, is_awaited, &|| holder.strong_count() > 0))
            });
        }
        Ahead(held)
    }

    /// Fetches what nobody else is fetching of a range.
    fn fill(&self, range: Range<u64>, is_awaited: bool, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let claim = || self.state.lock().claim(range.clone());
        while is_wanted()
            && let Some(claimed) = claim()
        {
            self.fetch(claimed, is_awaited)?;
        }
        Ok(())
    }

    fn fetch(&self, claimed: Range<u64>, is_awaited: bool) -> Result<()> {
        let mut sink = |length: u64, position: u64, bytes: &[u8]| self.store(length, position, bytes);
        let fetched =
            self.origin.as_ref().map_or(Err(replaced()), |origin| origin.fetch(claimed.clone(), is_awaited, &mut sink));
        if fetched == Err(replaced()) {
            self.discard();
        }
        let mut state = self.state.lock();
        state.claimed.remove(claimed);
        // Reading ahead runs out of room long before a reader does.
        let failure = fetched.clone().err().filter(|fault| is_awaited || fault.code != Code::QuotaExceeded);
        state.failure = failure.map(|fault| (Instant::now(), fault));
        self.changed.notify_all();
        if state.unsaved >= SAVE_AFTER {
            drop(state);
            self.save();
        }
        fetched
    }

    fn store(&self, length: u64, position: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.state.lock();
        if state.stored.length == 0 {
            self.file.set_len(length).map_err(Fault::unwritable(&self.path))?;
            state.stored.length = length;
        } else if state.stored.length != length {
            return Err(replaced());
        }
        MutexGuard::unlocked(&mut state, || self.file.write_all_at(bytes, position))
            .map_err(Fault::unwritable(&self.path))?;
        state.stored.present.insert(position..position + bytes.len() as u64);
        state.unsaved += bytes.len() as u64;
        self.changed.notify_all();
        Ok(())
    }

    /// Bytes are durable before the map names them. Without the map they are only fetched again.
    fn save(&self) {
        let (_mapping, mut state) = (self.mapping.lock(), self.state.lock());
        if std::mem::take(&mut state.unsaved) > 0 && !state.is_replaced {
            let stored = state.stored.clone();
            drop(state);
            if self.file.sync_data().is_ok() {
                let _ = disk::replace(&map_of(&self.path), serde_json::json!(stored).to_string().as_bytes());
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.save();
    }
}

impl State {
    /// The first part of a range that is neither here nor on its way.
    fn claim(&mut self, range: Range<u64>) -> Option<Range<u64>> {
        let range = range.start..if self.stored.length > 0 { range.end.min(self.stored.length) } else { range.end };
        let missing = (!range.is_empty()).then(|| Vec::from_iter(self.stored.present.gaps(&range)))?;
        let free = missing.iter().find_map(|gap| self.claimed.gaps(gap).next())?;
        let free = free.start..free.end.min(free.start + self.longest_range);
        self.claimed.insert(free.clone());
        Some(free)
    }
}

impl Reader {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, last: 0..0 }
    }

    /// For a reader who will go straight on to the end.
    pub fn read_on(&mut self, position: u64) -> Result<Vec<u8>> {
        self.stream.fill(position..position + LONGEST_RANGE, true, &|| true)?;
        self.read(position, LONGEST_RANGE as usize)
    }

    /// Returns as soon as any of the bytes are here. None at all is the end of the file.
    pub fn read(&mut self, position: u64, most: usize) -> Result<Vec<u8>> {
        let stream = &*self.stream;
        let mut state = stream.state.lock();
        while position < state.stored.length {
            if let Some(present) = state.stored.present.get(&position) {
                let mut bytes = vec![0; most.min((present.end - position) as usize)];
                // Under the lock, so that they are not given up meanwhile.
                stream.file.read_exact_at(&mut bytes, position).map_err(Fault::unwritable(&stream.path))?;
                state.consumed.extend((!bytes.is_empty()).then(|| position..position + bytes.len() as u64));
                return Ok(bytes);
            }
            if let Some((_, fault)) = state.failure.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_SHARED) {
                return Err(fault.clone());
            }
            if state.claimed.contains(&position) {
                stream.changed.wait(&mut state);
                continue;
            }
            let goes_on = (self.last.end..self.last.end + SHORTEST_RANGE).contains(&position);
            let length = if goes_on { (self.last.end - self.last.start) * 2 } else { 0 }.max(SHORTEST_RANGE);
            let segment_end = stream.index.as_ref().and_then(|index| index.segment_end(position));
            self.last =
                state.claim(position..segment_end.unwrap_or(u64::MAX).min(position + length)).ok_or_else(replaced)?;
            MutexGuard::unlocked(&mut state, || stream.fetch(self.last.clone(), true))?;
        }
        Ok(Vec::new())
    }
}

pub(super) fn map_of(path: &Path) -> PathBuf {
    path.with_extension("ranges")
}

/// The map first, so that it never names bytes that are gone.
pub(super) fn remove(path: &Path) {
    let _ = fs::remove_file(map_of(path));
    let _ = fs::remove_file(path);
}

pub(super) fn replaced() -> Fault {
    Code::SourceUnavailable.because("The site has replaced the video's stream; ask again to fetch the new one.")
}
