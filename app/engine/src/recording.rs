//! Records a camera into the library. Only the owner can ask for it, and only one runs at a time.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use evidence::{Code, Fault, Probe, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wire::Errand;

use crate::engine::Engine;
use crate::workers::{Input, Stopper, errand, probe};
use crate::{Result, library, machine};

/// Of picture and sound together, at most.
const BYTES_A_SECOND: u64 = 540_000;
/// For the encoder's first burst.
const SPARE_BYTES: u64 = 2_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Recording {
    Running {
        camera: String,
        left: Time,
    },
    /// With its name in the library if any of it was kept, and what ended it early.
    Over {
        name: Option<String>,
        fault: Option<Fault>,
    },
}

/// The last one.
#[derive(Default)]
pub struct Recorder(Mutex<Option<(Recording, Instant, Stopper)>>);

impl Recorder {
    pub fn state(&self) -> Option<Recording> {
        self.0.lock().as_ref().map(|(recording, began, _)| match recording.clone() {
            Recording::Running { camera, left } => Recording::Running {
                camera,
                left: (left - Time::from_secs_f64(began.elapsed().as_secs_f64())).max(Time::ZERO),
            },
            over => over,
        })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state(), Some(Recording::Running { .. }))
    }

    /// What has been recorded is kept.
    pub fn stop(&self) {
        self.0.lock().iter_mut().for_each(|(.., stopper)| stopper.stop());
    }
}

impl Engine {
    /// It is refused at once if so long a recording could not fit.
    pub fn record_camera(self: &Arc<Self>, device: &Path, length: Time) -> Result<()> {
        if length < Time::secs(1) || length > Probe::LONGEST - Time::secs(60) {
            return Err(Code::InvalidArgument.because("A recording must last from a second to 719 minutes."));
        }
        let camera = machine::cameras().into_iter().find(|camera| camera.device == device);
        let camera = camera.ok_or_else(|| Code::NotFound.because("That camera is not plugged in."))?;
        let mut last = self.recorder.0.lock();
        if let Some((Recording::Running { .. }, ..)) = *last {
            return Err(Code::ResourceLimit.because("A recording is under way; stop it first."));
        }
        let room = self.store.disk.reserve(length.as_secs_f64() as u64 * BYTES_A_SECOND + SPARE_BYTES)?;
        let (staged, microphone) =
            (self.stage(std::io::empty(), 0)?, camera.microphone.map(|(card, _)| format!("plughw:{card}")));
        let running =
            errand(&Errand::Record { camera: camera.device, microphone, length }, Some(staged.file.as_file()))?;
        *last = Some((Recording::Running { camera: camera.name, left: length }, Instant::now(), running.stopper()?));
        let (engine, name) =
            (self.clone(), format!("Recording {} UTC.mp4", chrono::Utc::now().format("%Y-%m-%d %H.%M.%S")));
        std::thread::spawn(move || {
            let fault = running.finish_within(length).err();
            let keep = || {
                staged.file.as_file().sync_all().map_err(Fault::unwritable(Path::new("The recording")))?;
                probe(&Input::File(library::open(staged.file.path())?.into()))?;
                engine.shelve_file(staged, name.as_ref(), &[])
            };
            let kept = keep();
            drop(room);
            let over = Recording::Over { name: kept.clone().ok(), fault: fault.or(kept.err()) };
            engine.recorder.0.lock().iter_mut().for_each(|(recording, ..)| *recording = over.clone());
        });
        Ok(())
    }
}
