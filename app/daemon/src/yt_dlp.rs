//! `yt-dlp`, `yt-dlp update` and `yt-dlp rollback`.

use engine::{Channel, Client, Installed};
use evidence::Fault;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install the newest signed release, if it passes a trial on the sites
    Update {
        /// Take the newest nightly build
        #[arg(long)]
        nightly: bool,
    },
    /// Go back to the version before the last update
    Rollback,
}

pub fn run(client: &Client, command: Option<Command>) -> Result<(), Fault> {
    let (Installed { version, previous }, state) = match command {
        None => (client.yt_dlp()?, "is in use"),
        Some(Command::Rollback) => (client.roll_back_yt_dlp()?, "is in use again"),
        Some(Command::Update { nightly }) => {
            let updated = client.update_yt_dlp(if nightly { Channel::Nightly } else { Channel::Stable })?;
            (updated.installed, if updated.is_new { "is now in use" } else { "is the newest" })
        }
    };
    let back = previous.map(|previous| format!(" A rollback goes to {previous}.")).unwrap_or_default();
    crate::print(&format!("yt-dlp {version} {state}.{back}\n"))
}
