//! Work that takes a process to itself, and has one answer.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use confine::Confinement;
use evidence::{Code, Fault};
use media::Capture;
use models::Models;
use wire::{Channel, Errand};

/// Only a recording meets bytes that are not ours or checked, so only that is confined.
pub fn run(mut control: Channel, mut listening: Channel) -> io::Result<()> {
    let (message, file) = control.receive_bytes()?;
    let file = file.map(File::from).ok_or_else(|| Code::InternalError.because("The file did not arrive."));
    let done: Result<(), Fault> = match wire::decode(&message)? {
        Errand::Rewrite { models, engine, form } => {
            std::thread::spawn(move || listening.receive_bytes().map_err(|_| std::process::exit(1)));
            senses::speech::rewrite(&Models::new(models), engine, form).map_err(Fault::from)
        }
        Errand::WriteSample { coding, frames } => {
            file.and_then(|file| crate::samples::write_clip(file, coding, frames))
        }
        Errand::Record { camera, microphone, length } => {
            let capture = Capture::open(&camera, microphone.as_deref());
            Confinement { devices: vec![camera], ..Confinement::COMPUTE }.apply()?;
            // Any word from the engine stops it, and so does its going.
            let is_stopped = Arc::new(AtomicBool::new(false));
            let stop = is_stopped.clone();
            std::thread::spawn(move || {
                let _ = listening.receive_bytes();
                stop.store(true, Relaxed);
            });
            file.and_then(|file| Ok(capture?.record(file, length, || is_stopped.load(Relaxed))?))
        }
    };
    control.send(&done)
}
