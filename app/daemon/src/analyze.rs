//! `analyze`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use engine::{Analysis, Caller, Client, Status};
use evidence::screen::Kind;
use evidence::{Depth, Fault, Options, Record, srt, timeline};

/// The record was printed, but some of the video could not be examined.
const PARTLY_FAILED: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// A video or sound file, a name in the library, or a video id
    source: OsString,
    /// quick, standard or deep
    #[arg(long, default_value_t)]
    depth: Depth,
    /// Print the record as JSON in place of the timeline
    #[arg(long)]
    pub json: bool,
    /// Also write the timeline, the contact sheets, SRT and JSON into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The spoken language, such as en or zh, if it should not be detected
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Analyse again although the result is stored
    #[arg(long)]
    refresh: bool,
}

pub fn run(client: &Client, arguments: &Arguments) -> Result<ExitCode, Fault> {
    let options = Options::new(arguments.depth, None, arguments.language.as_deref())?;
    if let Some(folder) = &arguments.out {
        fs::create_dir_all(folder).map_err(Fault::unwritable(folder))?;
    }
    let bar = crate::progress::bar(1000).with_message("opening");
    bar.tick();
    let job = client.start(Caller::Owner, &arguments.source, options, arguments.refresh)?.job;
    loop {
        let progress = client.wait(&job, Duration::from_millis(250))?;
        match progress.status {
            Status::Completed => break,
            Status::Failed(fault) => return Err(fault),
            Status::Queued | Status::Running => bar.set_position((progress.fraction * 1000.0) as u64),
        }
        bar.set_message(progress.stage);
    }
    drop(bar);
    let analysis = client.read(&job)?;
    if let Some(folder) = &arguments.out {
        write_folder(folder, &analysis)?;
    }
    let record = &analysis.record;
    crate::print(&if arguments.json { json(record) } else { timeline::whole(record) })?;
    let has_failures = record.warnings.iter().any(|warning| warning.code.ends_with("_failed"));
    Ok(if has_failures { ExitCode::from(PARTLY_FAILED) } else { ExitCode::SUCCESS })
}

fn json(record: &Record) -> String {
    serde_json::to_string(record).expect("a record has only string keys") + "\n"
}

fn write_folder(folder: &Path, Analysis { record, sheets }: &Analysis) -> Result<(), Fault> {
    let write =
        |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).map_err(Fault::unwritable(&folder.join(name)));
    let screen = |kind: Kind| {
        srt::write(record.screen_text.iter().filter(|line| line.kind == kind).map(|line| (line.span(), &*line.text)))
    };
    write("timeline.txt", timeline::whole(record).as_bytes())?;
    write("record.json", json(record).as_bytes())?;
    write("speech.srt", srt::write(record.speech.iter().map(|line| (line.span(), &*line.text))).as_bytes())?;
    write("subtitles.srt", screen(Kind::Subtitle).as_bytes())?;
    write("screen-text.srt", screen(Kind::Text).as_bytes())?;
    sheets.iter().zip(1..).try_for_each(|(jpeg, number)| write(&format!("sheet-{number}.jpg"), jpeg))
}
