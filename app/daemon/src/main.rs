//! `video-evidence`: the command line, and the wiring between the interfaces and the engine.

mod analyze;
mod doctor;
mod export;
mod model_commands;
mod progress;
mod search;
mod yt_dlp;

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use engine::{Client, Settings};
use evidence::{Code, Fault};

#[derive(Parser)]
#[command(name = "video-evidence", version, about)]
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
    /// Serve MCP over HTTP on this machine (the default)
    Serve,
    /// Serve MCP on standard input and output
    Stdio,
    /// Choose the videos that assistants can reach over HTTP
    #[command(subcommand)]
    Library(LibraryCommand),
    /// Check this machine, and with --live the video sites
    Doctor(doctor::Arguments),
    /// Show the version of yt-dlp, which reads the video sites
    YtDlp {
        #[command(subcommand)]
        command: Option<yt_dlp::Command>,
    },
    /// List the models, with their licences
    Models {
        #[command(subcommand)]
        command: Option<ModelsCommand>,
    },
}

#[derive(Subcommand)]
enum LibraryCommand {
    /// Copy a file into the library, or add a folder, which is only ever read
    Add { path: PathBuf },
}

#[derive(Subcommand)]
enum ModelsCommand {
    /// Fetch the models that are missing
    Fetch,
}

fn main() -> ExitCode {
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
    let settings = Settings::load()?;
    match command {
        Command::Analyze(arguments) => return analyze::run(&Client::new(settings)?, &arguments),
        Command::Export(arguments) => return export::run(&Client::new(settings)?, &arguments),
        Command::Search(arguments) => search::run(&Client::new(settings)?, &arguments)?,
        Command::Doctor(arguments) => return doctor::run(&Client::new(settings)?, &arguments),
        Command::YtDlp { command } => yt_dlp::run(&Client::new(settings)?, command)?,
        Command::Serve => serve(settings)?,
        Command::Stdio => block_on(mcp::serve_stdio(Arc::new(Client::new(settings)?)))?,
        Command::Library(LibraryCommand::Add { path }) => {
            print(&format!("In the library: {:?}\n", Client::new(settings)?.add_to_library(&path)?))?;
        }
        Command::Models { command: None } => model_commands::list(&settings)?,
        Command::Models { command: Some(ModelsCommand::Fetch) } => model_commands::fetch(&settings)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(settings: Settings) -> Result<(), Fault> {
    let port = settings.port;
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        Code::InvalidSetting
            .because(format!("Port {port} cannot be used: {error}; set VIDEO_EVIDENCE_PORT to another."))
    })?;
    let client = Arc::new(Client::new(settings)?);
    client.host_when_free()?;
    block_on(async {
        eprintln!("MCP is at http://{}/mcp", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        mcp::serve_http(client, tokio::net::TcpListener::from_std(listener)?).await
    })
}

fn block_on(server: impl Future<Output = io::Result<()>>) -> Result<(), Fault> {
    let served = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let served = runtime.block_on(server);
        // Calls that still wait for a job have nobody left to answer.
        runtime.shutdown_background();
        served
    });
    served.map_err(|error| Code::InternalError.because(format!("The server stopped: {error}.")))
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
