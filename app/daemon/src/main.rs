//! `video-evidence`: the command line, and the wiring between the interfaces and the engine.

mod analyze;
mod connect;
mod doctor;
mod environment;
mod export;
mod model_commands;
mod progress;
mod restart;
mod search;
mod serve;
mod storage;
mod yt_dlp;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use engine::{Client, Settings};
use evidence::{Code, Fault};

const EXAMPLES: &str = "\
Examples:
  video-evidence analyze talk.mp4                 print what was said and shown, and when
  video-evidence search blue room                 find words in all analysed videos
  video-evidence export talk.mp4 --out talk.srt   write the speech as subtitles
  video-evidence library add ~/Videos             let assistants reach a folder
  video-evidence serve                            start the panel and MCP

Exit status:
  0  success
  1  an error, whose code ends the message; or a check that failed
  2  wrong usage
  3  the result was printed, but part of the video could not be examined

Settings are in ~/.local/share/video-evidence/settings.toml, or in variables such as VIDEO_EVIDENCE_PORT.";

#[derive(Parser)]
#[command(name = "video-evidence", version, about, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a video's timeline: what was said, what was shown, and when
    Analyze(analyze::Arguments),
    /// Find words or a quotation in the speech and screen text of analysed videos
    Search(search::Arguments),
    /// Write a video's evidence as Markdown, SRT, VTT, JSON or a folder
    Export(export::Arguments),
    /// Serve the web panel, and MCP on this machine and through the tunnel and the other ways in that are set up (the default)
    Serve,
    /// Serve MCP on standard input and output
    Stdio,
    /// Choose the videos that assistants can reach over HTTP
    #[command(subcommand)]
    Library(LibraryCommand),
    /// Keep a video's evidence, and a link's video too, until it is unpinned
    Pin {
        /// A link, a file, a name in the library or a video id. It is analysed first if it has not been
        source: OsString,
    },
    /// Let a pinned video be cleaned away again
    Unpin { source: OsString },
    /// Show what the disk holds, and verify the database
    DiskCheck {
        #[arg(long)]
        json: bool,
    },
    /// Remove what has expired or is over its quota
    Cleanup {
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Write the settings, the library, the pins and all evidence to a zip file
    Backup {
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Add what a backup holds
    Restore {
        file: PathBuf,
        /// Also replace the settings and library files that differ from the backup's
        #[arg(long)]
        overwrite: bool,
    },
    /// Connect ChatGPT through OpenAI's Secure MCP Tunnel
    Tunnel {
        #[command(subcommand)]
        command: Option<connect::TunnelCommand>,
    },
    /// Print the web panel's claim code
    Panel {
        #[command(subcommand)]
        command: Option<connect::PanelCommand>,
        /// Make this the claim code
        #[arg(long, global = true)]
        code: Option<String>,
    },
    /// Make and revoke tokens for MCP on the LAN
    Token {
        #[command(subcommand)]
        command: Option<connect::TokenCommand>,
    },
    /// Enter the key for the model that describes pictures. It is asked for, or read from standard input
    DescriberKey,
    /// Check this machine, the ways in, and with --live the video sites
    Doctor(doctor::Arguments),
    /// Show the version of yt-dlp, which reads the video sites
    YtDlp {
        #[command(subcommand)]
        command: Option<yt_dlp::Command>,
    },
    /// List the models, with their licences
    Models {
        #[command(subcommand)]
        command: Option<model_commands::Command>,
    },
    /// Measure this machine, and keep the quickest settings and the decoders that are right
    Tune,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    ManPages { folder: PathBuf },
    /// Be process 1 of the firmware image
    #[command(hide = true)]
    Init,
}

#[derive(Subcommand)]
enum LibraryCommand {
    /// Copy a file into the library, or add a folder, which is only ever read
    Add { path: PathBuf },
    /// Delete a video's evidence and the library's copy of it. Your own files stay
    Remove { source: OsString },
}

fn main() -> ExitCode {
    environment::take_keys();
    confine::memory::share_heaps();
    let command = Arguments::parse().command.unwrap_or(Command::Serve);
    let as_json = matches!(
        &command,
        Command::Analyze(analyze::Arguments { json: true, .. }) | Command::Search(search::Arguments { json: true, .. })
    );
    run(command).unwrap_or_else(|fault| {
        eprintln!("video-evidence: {fault}");
        if as_json {
            // The fault has been reported already, so a closed output is no news.
            let _ = print(&format!("{}\n", serde_json::json!({"error": fault})));
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode, Fault> {
    // These have no data folder.
    match command {
        Command::Init => system::init::run()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "video-evidence", &mut script);
            print(&String::from_utf8_lossy_owned(script))?;
        }
        Command::ManPages { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder))
            .map_err(Fault::unwritable(&folder))?,
        command => return run_with(Settings::load()?, command),
    }
    Ok(ExitCode::SUCCESS)
}

fn run_with(settings: Settings, command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::Analyze(_) | Command::Export(_) => model_commands::fetch_missing(&settings),
        Command::Serve | Command::Stdio => {
            let settings = settings.clone();
            std::thread::spawn(move || model_commands::fetch_missing(&settings));
        }
        _ => {}
    }
    match command {
        Command::Init | Command::Completions { .. } | Command::ManPages { .. } => {}
        Command::Analyze(arguments) => return analyze::run(&Client::new(settings)?, &arguments),
        Command::Export(arguments) => return export::run(&Client::new(settings)?, &arguments),
        Command::Search(arguments) => search::run(&Client::new(settings)?, &arguments)?,
        Command::Doctor(arguments) => return doctor::run(&settings, &arguments),
        Command::YtDlp { command } => yt_dlp::run(&Client::new(settings)?, command)?,
        Command::Tunnel { command } => return connect::tunnel(&settings, command),
        Command::Panel { command, code } => connect::panel(&settings, command, code.as_deref())?,
        Command::Token { command } => connect::token(&settings, command)?,
        Command::DescriberKey => connect::describer_key(&settings)?,
        Command::Serve => block_on(serve::run(settings))??,
        Command::Stdio => block_on(mcp::serve_stdio(Arc::new(Client::new(settings)?)))?.map_err(stopped)?,
        Command::Library(LibraryCommand::Add { path }) => {
            print(&format!("In the library: {:?}\n", Client::new(settings)?.add_to_library(&path)?))?;
        }
        Command::Library(LibraryCommand::Remove { source }) => storage::remove(&Client::new(settings)?, &source)?,
        Command::Pin { source } => storage::pin(&Client::new(settings)?, &source)?,
        Command::Unpin { source } => storage::unpin(&Client::new(settings)?, &source)?,
        Command::DiskCheck { json } => return storage::check(&Client::new(settings)?, json),
        Command::Cleanup { dry_run } => storage::clean(&Client::new(settings)?, dry_run)?,
        Command::Backup { file, force } => storage::back_up(&Client::new(settings)?, &file, force)?,
        Command::Restore { file, overwrite } => storage::restore(&Client::new(settings)?, &file, overwrite)?,
        Command::Models { command } => model_commands::run(&settings, command)?,
        Command::Tune => model_commands::tune(&settings)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Fault> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(stopped)?;
    let result = runtime.block_on(work);
    // Calls that still wait for a job have nobody left to answer.
    runtime.shutdown_background();
    Ok(result)
}

fn stopped(error: io::Error) -> Fault {
    Code::InternalError.because(format!("The server stopped: {error}."))
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<(), Fault> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Code::StorageError.because(format!("The output could not be written: {error}.")))
        }
        _ => Ok(()),
    }
}
