//! The box. Process 1 holds root's powers, and does a short list of acts for the unprivileged server.

mod acts;
mod addressing;
mod boot_file;
pub mod init;
mod layout;
mod mdns;
mod release;
mod update;

use std::fmt::Display;

use evidence::{Code, Fault};

pub use acts::{Act, Report, Status, System, Update, UsbDisk};
pub use addressing::Addressing;
pub use layout::NAME;
pub use mdns::announce;

type Result<T> = std::result::Result<T, Fault>;

trait Explain<T> {
    /// `what` is the start of a sentence, which the cause ends.
    fn or_say(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Explain<T> for std::result::Result<T, E> {
    fn or_say(self, what: impl Display) -> Result<T> {
        self.map_err(|why| Code::InternalError.because(format!("{what}: {why}.")))
    }
}
