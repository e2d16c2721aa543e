//! `tunnel`, `token`, `panel` and `describer-key`.

use std::io::IsTerminal;
use std::process::ExitCode;

use engine::{Check, Key, Secrets, Service, Settings};
use evidence::{Code, Fault};
use front::{Authority, Tokens};

#[derive(clap::Subcommand)]
pub enum TunnelCommand {
    /// Enter the tunnel's id and key. The key is asked for, or read from standard input
    Setup {
        /// tunnel_ and 32 letters or digits
        id: String,
        /// The organization's id, which some tunnels need
        #[arg(long, value_name = "ID")]
        organization: Option<String>,
    },
    /// Say whether it works, and which step fails if not (the default)
    Status,
    /// Forget the id and the key
    Remove,
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Add { name: String },
    /// List their names (the default)
    List,
    /// Refuse it from now on
    Revoke { name: String },
}

#[derive(clap::Subcommand)]
pub enum PanelCommand {
    /// Forget the password, sign every browser out, and print a new claim code
    Reset,
}

pub fn panel(settings: &Settings, command: Option<PanelCommand>, code: Option<&str>) -> Result<(), Fault> {
    let account = panel::Account::of(&settings.data);
    match command {
        None if code.is_none() => {}
        None if account.claim_code()?.is_none() => {
            let why = "The panel has been claimed, so a claim code needs the password to be reset too.";
            return Err(evidence::Code::InvalidArgument.because(why));
        }
        None | Some(PanelCommand::Reset) => account.reset(code)?,
    }
    crate::print(&match account.claim_code()? {
        Some(code) => format!("Claim code: {code}\n"),
        None => "The panel has been claimed; `video-evidence panel reset` forgets its password.\n".to_owned(),
    })
}

pub fn tunnel(settings: &Settings, command: Option<TunnelCommand>) -> Result<ExitCode, Fault> {
    match command.unwrap_or(TunnelCommand::Status) {
        TunnelCommand::Status => {
            let mut checks = crate::block_on(crate::serve::checks(settings))?;
            checks.retain(|check| check.name.starts_with("Tunnel"));
            crate::print(&Check::table(&checks))?;
            return Ok(crate::doctor::exit_code(checks.iter()));
        }
        TunnelCommand::Setup { id, organization } => {
            let changes = Vec::from_iter(
                [("tunnel_id", Some(id))].into_iter().chain(organization.map(|id| ("tunnel_organization", Some(id)))),
            );
            Settings::check(&changes)?;
            tunnel::set_up(settings, &changes, Some(Key::new(&read_key()?, Service::Tunnel)?))?;
            crate::print(
                "Saved. A running server takes it up by itself; `video-evidence tunnel status` says how it goes.\n",
            )?;
        }
        TunnelCommand::Remove => {
            tunnel::remove(settings)?;
            crate::print("Removed. Revoke the key at OpenAI too.\n")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn token(settings: &Settings, command: Option<TokenCommand>) -> Result<(), Fault> {
    let tokens = Tokens::of(&settings.data);
    match command.unwrap_or(TokenCommand::List) {
        TokenCommand::Add { name } => {
            let authority = Authority::open(&settings.data)?;
            crate::print(&(tokens.add(&name)? + "\n"))?;
            eprintln!("It is not shown again. The client must also trust {}.", authority.file.display());
            if settings.ways.lan_listen.is_none() {
                eprintln!("Nothing listens on the LAN until lan_listen is set, such as to \"0.0.0.0:8789\".");
            }
            Ok(())
        }
        TokenCommand::List => crate::print(&String::from_iter(
            tokens.list()?.iter().map(|token| format!("{}  {}\n", token.made_at, token.name)),
        )),
        TokenCommand::Revoke { name } => tokens.revoke(&name),
    }
}

/// An empty key removes it.
pub fn describer_key(settings: &Settings) -> Result<(), Fault> {
    let url = settings.ways.describe_url.as_ref();
    let url = url.ok_or_else(|| {
        Code::InvalidSetting.because("Set describe_url first; the key is sent to that address alone.")
    })?;
    let key = Some(read_key()?)
        .filter(|text| !text.trim().is_empty())
        .map(|text| Key::new(&text, Service::Describer))
        .transpose()?;
    Secrets::of(&settings.data).set_key(Service::Describer, &url.0, key)
}

/// Never from an argument, which every user of the machine can see.
fn read_key() -> Result<String, Fault> {
    let typed = if std::io::stdin().is_terminal() {
        eprint!("Paste the key, which is not shown, and press Enter: ");
        console::Term::stderr().read_secure_line()
    } else {
        std::io::read_to_string(std::io::Read::take(std::io::stdin(), 4096))
    };
    typed.map_err(|error| Code::InvalidArgument.because(format!("The key could not be read: {error}.")))
}
