//! The worker processes, which hold all the code that meets untrusted bytes or large native libraries.
//!
//! A worker's standard input is a socket. Each message on it brings another socket, which one thread then serves.
//! When it closes, for whatever reason, the worker exits, so none outlives its engine.

mod confinement;
mod decoder;
mod errands;
mod grab;
mod input;
mod samples;
mod script;
mod sensing;
mod watch;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use evidence::decoding::Acceleration;
use wire::Channel;

use crate::input::Input;

/// `decoder file` or `decoder link`, whose first message names the devices to use; `senses MODELS cpu|cuda`; `errand`;
/// `try-confinement MODELS FILE`; or the arguments that yt-dlp gives QuickJS. A file comes with the second message, and for a
/// link the first on each socket brings another to ask for bytes on.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    let default_hook = std::panic::take_hook();
    // The other threads could wait for ever on what the broken one held.
    std::panic::set_hook(Box::new(move |panic| {
        default_hook(panic);
        std::process::exit(101);
    }));
    let standard_input = || io::stdin().as_fd().try_clone_to_owned().map(Channel::from);
    let mut control = standard_input()?;
    match arguments {
        [role, kind] if role == "decoder" => {
            let acceleration: Acceleration = control.receive()?;
            confinement::of_decoder(&acceleration).apply()?;
            let file = (kind == "file").then(|| receive_file(&mut control)).transpose()?;
            let source = file.map(|file| media::Source::new(File::from(file), Vec::new()));
            serve(control, move |mut channel| {
                let input = match &source {
                    Some(source) => Input::file(source.clone()),
                    None => Input::link(receive_file(&mut channel)?.into()),
                };
                decoder::serve(channel, input, &acceleration)
            })
        }
        [role] if role == "errand" => errands::run(control, standard_input()?),
        [role, models, file] if role == "try-confinement" => confinement::try_out(models.as_ref(), file.as_ref()),
        [option] if option == "--help" => writeln!(io::stdout(), "{}", script::VERSION),
        [option, file] if option == "--script" => script::run(file.as_ref()),
        [role, models, processor] if role == "senses" => {
            let senses = sensing::Senses::new(models::Models::new(models.into()), processor == "cuda");
            confinement::of_senses(models.as_ref(), processor == "cuda").apply()?;
            serve(control, move |channel| senses.serve(channel))
        }
        _ => Err(io::Error::other("this program is started by video-evidence, and does nothing by itself")),
    }
}

fn receive_file(control: &mut Channel) -> io::Result<OwnedFd> {
    control.receive_bytes()?.1.ok_or(io::ErrorKind::InvalidData.into())
}

fn serve(mut control: Channel, handler: impl Fn(Channel) -> io::Result<()> + Send + Sync + 'static) -> io::Result<()> {
    let handler = Arc::new(handler);
    while let Ok(socket) = receive_file(&mut control) {
        let handler = handler.clone();
        std::thread::spawn(move || handler(socket.into()));
    }
    // A normal exit would run the libraries' destructors under threads that are still inside them.
    Ok(rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)?)
}
