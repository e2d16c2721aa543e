//! `analyze`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use engine::{Analysis, Caller, Client, Opening, Started, Status};
use evidence::timeline::Timeline;
use evidence::{Depth, Fault, Options, Recognition, Record};

use crate::export;

/// The record was printed, but some of the video could not be examined.
const PARTLY_FAILED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  video-evidence analyze talk.mp4 --out talk        also write the sheets, SRT and JSON
  video-evidence analyze youtu.be/ID --depth quick  the speech, and the text on 12 frames")]
pub struct Arguments {
    /// A YouTube or Bilibili link, a video or sound file, a name in the library, or a video id
    source: OsString,
    /// quick, standard or deep
    #[arg(long, default_value_t)]
    depth: Depth,
    /// Print the record as JSON in place of the timeline
    #[arg(long)]
    pub json: bool,
    /// Also write the timeline, notes, the contact sheets, SRT and JSON into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace files there that are not earlier results
    #[arg(long, requires = "out")]
    force: bool,
    /// The spoken language, such as en or zh, if it should not be detected
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Which sound track to listen to, from 1
    #[arg(long, value_name = "N")]
    sound_track: Option<usize>,
    /// auto uses captions that match the sound; always ignores them; all_sound also transcribes singing
    #[arg(long, default_value_t)]
    recognition: Recognition,
    /// Analyse again although the result is stored
    #[arg(long)]
    refresh: bool,
}

pub fn run(client: &Client, arguments: &Arguments) -> Result<ExitCode, Fault> {
    let options = Options {
        sound_track: arguments.sound_track,
        recognition: arguments.recognition,
        ..Options::new(arguments.depth, None, arguments.language.as_deref())?
    };
    // Before the work, so that a folder which cannot be made is found out at once.
    if let Some(folder) = &arguments.out {
        fs::create_dir_all(folder).map_err(Fault::unwritable(folder))?;
        if !arguments.force {
            export::check_free(folder)?;
        }
    }
    let analysis = complete(client, &arguments.source, options, arguments.refresh)?;
    if let Some(folder) = &arguments.out {
        export::write_folder(folder, &analysis)?;
    }
    let record = &analysis.record;
    crate::print(&if arguments.json { export::json(record) } else { Timeline::whole(record).text() })?;
    Ok(exit_code(record))
}

/// The video's last analysis, or a standard one if it has had none.
pub fn last(client: &Client, source: &OsStr) -> Result<Analysis, Fault> {
    let video = client.open(Caller::Owner, source, Opening::default())?;
    let options = match video.is_analysed {
        true => client.find(video.video.id, None)?.options,
        false => Options::new(Depth::Standard, None, None)?,
    };
    complete(client, source, options, false)
}

/// With the best models that can be had for the video, which are fetched while it is analysed with the others.
fn complete(client: &Client, source: &OsStr, options: Options, refresh: bool) -> Result<Analysis, Fault> {
    let first = wait(client, source, options.clone(), refresh)?;
    if first.record.warnings.iter().all(|warning| warning.code != engine::STAND_IN) {
        return Ok(first);
    }
    crate::model_commands::await_better(&client.stock(), &first.record);
    wait(client, source, options, false)
}

/// Waits for an analysis, with a progress bar.
fn wait(client: &Client, source: &OsStr, options: Options, refresh: bool) -> Result<Analysis, Fault> {
    let bar = crate::progress::bar(1000).with_message("opening");
    bar.tick();
    let Started { job, linked_at, .. } = client.start(Caller::Owner, source, options, refresh)?;
    loop {
        let progress = client.wait(&job, None, Duration::from_millis(250))?;
        match progress.status {
            Status::Completed => {
                let Analysis { record, sheets } = client.read(&job)?;
                return Ok(Analysis { record: Record { linked_at, ..record }, sheets });
            }
            Status::Failed(fault) => return Err(fault),
            Status::Queued | Status::Running => bar.set_position((progress.fraction * 1000.0) as u64),
        }
        bar.set_message(progress.stage);
    }
}

pub fn exit_code(record: &Record) -> ExitCode {
    if record.has_failures() { ExitCode::from(PARTLY_FAILED) } else { ExitCode::SUCCESS }
}
