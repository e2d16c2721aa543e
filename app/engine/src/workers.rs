//! Starts worker processes under their limits, and starts them again when they have died.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evidence::{Code, Fault, Probe};
use models::{Model, Models};
use parking_lot::Mutex;
use rustix::process::{Pid, getpriority_process, setpriority_process};
use wire::{Channel, DecoderMessage, DecoderRequest};

use crate::settings::limits::WorkerLimits;
use crate::supplier::Supplier;
use crate::{Result, Settings};

pub const EXECUTABLE: &str = "video-evidence-worker";
/// Workers keep every core busy, and must give way to the engine when it has something to answer.
const NICENESS: i32 = 5;
/// Opening a file reads little of it.
const LONGEST_PROBE: Duration = Duration::from_secs(60);

/// A process has one engine, which sets these before it starts any worker.
static LIMITS: OnceLock<WorkerLimits> = OnceLock::new();
static FAILURES: AtomicU64 = AtomicU64::new(0);

pub fn limit(limits: WorkerLimits) {
    LIMITS.get_or_init(|| limits);
}

pub fn limits() -> WorkerLimits {
    *LIMITS.wait()
}

/// How many requests have ended in a crash or a hang.
pub fn failures() -> u64 {
    FAILURES.load(Relaxed)
}

pub fn executable() -> Result<PathBuf> {
    let path = std::env::current_exe().unwrap_or_default().with_file_name(EXECUTABLE);
    let missing = || Code::ProcessingFailed.because(format!("{EXECUTABLE} is not beside video-evidence."));
    Some(path).filter(|path| path.is_file()).ok_or_else(missing)
}

/// What a decoder decodes.
#[derive(Clone)]
pub enum Input {
    File(Arc<File>),
    Link(Supplier),
}

/// A worker that is started when first needed, and ended when this is dropped.
pub struct Worker {
    arguments: Vec<OsString>,
    input: Option<Input>,
    models: Option<Models>,
    process: Mutex<Option<Process>>,
}

struct Process {
    child: Child,
    control: Channel,
    /// Those that were there when it was confined. It cannot prepare any that come later.
    models: Vec<Model>,
}

/// One lane's line to a worker, served by a thread of its own there.
pub struct Connection {
    pub channel: Channel,
    process: u32,
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Worker {
    pub fn decoder(input: Input) -> Self {
        let arguments = ["decoder"].into_iter().chain(matches!(input, Input::Link(_)).then_some("link"));
        Self {
            arguments: arguments.map(Into::into).collect(),
            input: Some(input),
            models: None,
            process: Mutex::new(None),
        }
    }

    pub fn supplier(&self) -> Option<&Supplier> {
        if let Some(Input::Link(supplier)) = &self.input { Some(supplier) } else { None }
    }

    pub fn senses(settings: &Settings) -> Self {
        let arguments = vec!["senses".into(), settings.models.clone().into(), settings.threads.to_string().into()];
        Self { arguments, input: None, models: Some(Models::new(settings.models.clone())), process: Mutex::new(None) }
    }

    pub fn connect(&self) -> io::Result<Connection> {
        let present =
            Model::all().filter(|&model| self.models.as_ref().is_some_and(|models| models.has_files_of(model)));
        let (models, mut slot) = (Vec::from_iter(present), self.process.lock());
        slot.take_if(|process| !matches!(process.child.try_wait(), Ok(None)) || process.models != models);
        let process = match &mut *slot {
            Some(process) => process,
            None => slot.insert(self.start(models)?),
        };
        let (mut channel, theirs) = Channel::pair()?;
        channel.give_up_after(limits().silence)?;
        process.control.send_bytes(&[], Some(theirs.as_fd()))?;
        if let Some(supplier) = self.supplier().cloned() {
            let (supply, theirs) = Channel::pair()?;
            channel.send_bytes(&[], Some(theirs.as_fd()))?;
            std::thread::spawn(move || supplier.serve(supply));
        }
        Ok(Connection { channel, process: process.child.id() })
    }

    /// Ends the process behind a connection that broke, unless it has been replaced already.
    pub fn discard(&self, broken: &Connection) {
        self.process.lock().take_if(|process| process.child.id() == broken.process);
    }

    pub fn stop(&self) {
        self.process.lock().take();
    }

    fn start(&self, models: Vec<Model>) -> io::Result<Process> {
        let (control, theirs) = Channel::pair()?;
        let child = Command::new(executable().map_err(|fault| io::Error::other(fault.message))?)
            .args(&self.arguments)
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
            .env("ORT_DISABLE_TELEMETRY", "1")
            // Pictures and tensors come and go by the megabyte, and the allocator would hand each back to the kernel.
            .env("MALLOC_MMAP_THRESHOLD_", "16777216")
            .env("MALLOC_TRIM_THRESHOLD_", "33554432")
            // With one heap, what one lane frees another can use.
            .env("MALLOC_ARENA_MAX", "1")
            .stdin(theirs)
            .stdout(Stdio::null())
            // Ctrl-C is for the engine. A worker that died of it first would look like a crash.
            .process_group(0)
            .spawn()
            .map_err(|error| io::Error::other(format!("{EXECUTABLE} could not be started: {error}")))?;
        let mut process = Process { child, control, models };
        confine::memory::cap(&process.child, limits().memory)?;
        // Without it the only cost is slower pages and replies during an analysis.
        let _ = setpriority_process(Some(Pid::from_child(&process.child)), getpriority_process(None)? + NICENESS);
        if let Some(Input::File(video)) = &self.input {
            process.control.send_bytes(&[], Some(video.as_fd()))?;
        }
        Ok(process)
    }
}

pub fn crashed(error: &io::Error) -> Fault {
    let fault = Code::ProcessingFailed.because(match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => {
            "A worker crashed.".into()
        }
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "A worker hung, and was ended.".into(),
        _ => format!("A worker failed: {error}."),
    });
    FAILURES.fetch_add(1, Relaxed);
    disk::log::line(&fault);
    fault
}

pub fn probe(input: &Input) -> Result<Probe> {
    let attempt = || {
        let worker = Worker::decoder(input.clone());
        let mut channel = worker.connect()?.channel;
        if let Input::File(_) = input {
            channel.give_up_after(limits().silence.min(LONGEST_PROBE))?;
        }
        channel.send(&DecoderRequest::Probe)?;
        match channel.receive()? {
            DecoderMessage::Done(result) => Ok(result),
            DecoderMessage::Ask(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    };
    attempt().or_else(|_: io::Error| attempt()).unwrap_or_else(|error| Err(crashed(&error)))
}
