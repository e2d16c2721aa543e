//! Starts worker processes under their limits, and starts them again when they have died.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evidence::decoding::Acceleration;
use evidence::{Code, Fault, Probe, Time};
use models::{Kit, Model};
use parking_lot::Mutex;
use rustix::process::{Pid, getpriority_process, setpriority_process};
use wire::{Channel, DecoderMessage, DecoderRequest, Errand};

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
    role: Role,
    /// How long it may take over a request.
    patience: Duration,
    process: Mutex<Option<Process>>,
}

enum Role {
    Decoder(Input, Mutex<Acceleration>),
    /// With the models folder, and what is sent with each request.
    Senses(PathBuf, Mutex<Kit>),
}

struct Process {
    child: Child,
    control: Channel,
}

/// A worker that does one thing. It is ended when this is dropped.
pub struct OnErrand(Process);

pub struct Stopper(Channel);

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
    fn new(role: Role) -> Self {
        Self { role, patience: limits().silence, process: Mutex::new(None) }
    }

    pub fn decoder(input: Input) -> Self {
        Self::accelerated_decoder(input, Acceleration::new())
    }

    pub fn accelerated_decoder(input: Input, acceleration: Acceleration) -> Self {
        Self::new(Role::Decoder(input, acceleration.into()))
    }

    pub fn senses(settings: &Settings, kit: Kit) -> Self {
        Self::new(Role::Senses(settings.models.clone(), kit.into()))
    }

    pub fn impatient(self, patience: Duration) -> Self {
        Self { patience: self.patience.min(patience), ..self }
    }

    pub fn supplier(&self) -> Option<&Supplier> {
        if let Role::Decoder(Input::Link(supplier), _) = &self.role { Some(supplier) } else { None }
    }

    pub fn kit(&self) -> Kit {
        if let Role::Senses(_, kit) = &self.role { kit.lock().clone() } else { Kit::of([]) }
    }

    pub fn equip(&self, new: Kit) {
        if let Role::Senses(_, kit) = &self.role {
            *kit.lock() = new;
        }
    }

    /// From its next start on.
    pub fn give_up_hardware(&self) {
        if let Role::Decoder(_, acceleration) = &self.role {
            acceleration.lock().clear();
        }
    }

    pub fn connect(&self) -> io::Result<Connection> {
        let mut slot = self.process.lock();
        slot.take_if(|process| !matches!(process.child.try_wait(), Ok(None)));
        let process = match &mut *slot {
            Some(process) => process,
            None => slot.insert(self.start()?),
        };
        let (mut channel, theirs) = Channel::pair()?;
        channel.give_up_after(self.patience)?;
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

    fn start(&self) -> io::Result<Process> {
        match &self.role {
            Role::Decoder(input, acceleration) => {
                let kind = if let Input::File(_) = input { "file" } else { "link" };
                let mut process = Process::start(&["decoder".as_ref(), kind.as_ref()])?;
                process.control.send(&*acceleration.lock())?;
                if let Input::File(video) = input {
                    process.control.send_bytes(&[], Some(video.as_fd()))?;
                }
                Ok(process)
            }
            Role::Senses(models, kit) => {
                let processor = if kit.lock().has(Model::OnnxRuntimeCuda) { "cuda" } else { "cpu" };
                Process::start(&["senses".as_ref(), models.as_ref(), processor.as_ref()])
            }
        }
    }
}

pub fn errand(errand: &Errand, file: Option<&File>) -> Result<OnErrand> {
    let start = || {
        let mut process = Process::start(&["errand".as_ref()])?;
        process.control.send_bytes(&wire::encode(errand)?, file.map(File::as_fd)).map(|()| OnErrand(process))
    };
    start().map_err(|error| crashed(&error))
}

impl OnErrand {
    pub fn stopper(&self) -> Result<Stopper> {
        self.0.control.try_clone().map(Stopper).map_err(|error| crashed(&error))
    }

    pub fn finish(self) -> Result<()> {
        self.finish_within(Time::ZERO)
    }

    /// `expected` is how long it is meant to take.
    pub fn finish_within(mut self, expected: Time) -> Result<()> {
        let (control, patience) =
            (&mut self.0.control, limits().silence + Duration::from_secs_f64(expected.as_secs_f64()));
        control.give_up_after(patience).and_then(|()| control.receive()).unwrap_or_else(|error| Err(crashed(&error)))
    }
}

impl Stopper {
    pub fn stop(&mut self) {
        // It fails only if the errand is over.
        let _ = self.0.send_bytes(&[], None);
    }
}

impl Process {
    fn start(arguments: &[&OsStr]) -> io::Result<Self> {
        let (control, theirs) = Channel::pair()?;
        let child = Command::new(executable().map_err(|fault| io::Error::other(fault.message))?)
            .args(arguments)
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
        let process = Self { child, control };
        confine::memory::cap(&process.child, limits().memory)?;
        // Without it the only cost is slower pages and replies during an analysis.
        let _ = setpriority_process(Some(Pid::from_child(&process.child)), getpriority_process(None)? + NICENESS);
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
        let worker = if let Input::File(_) = input { worker.impatient(LONGEST_PROBE) } else { worker };
        let mut channel = worker.connect()?.channel;
        channel.send(&DecoderRequest::Probe)?;
        match channel.receive()? {
            DecoderMessage::Done(result) => Ok(result),
            DecoderMessage::Ask(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    };
    attempt().or_else(|_: io::Error| attempt()).unwrap_or_else(|error| Err(crashed(&error)))
}
