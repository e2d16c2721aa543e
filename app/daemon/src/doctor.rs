//! `doctor`.

use std::process::ExitCode;

use engine::{Check, Client, Outcome, Settings};
use evidence::Fault;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also try YouTube and Bilibili from this network, and record the results
    #[arg(long)]
    live: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(settings: &Settings, arguments: &Arguments) -> Result<ExitCode, Fault> {
    let mut diagnosis = Client::new(settings.clone())?.doctor(arguments.live)?;
    diagnosis.checks.extend(crate::block_on(crate::serve::checks(settings))?);
    let sites = match diagnosis.sites.first() {
        Some(first) => format!("The sites, as tried on {}:\n{}", first.at, Check::table(&diagnosis.sites)),
        None => "The sites have not been tried from this network; `doctor --live` does that.\n".to_owned(),
    };
    crate::print(&match arguments.json {
        true => serde_json::json!(diagnosis).to_string() + "\n",
        false => Check::table(&diagnosis.checks) + "\n" + &sites,
    })?;
    Ok(exit_code(diagnosis.checks.iter().chain(diagnosis.sites.iter().filter(|_| arguments.live))))
}

pub fn exit_code<'a>(mut checks: impl Iterator<Item = &'a Check>) -> ExitCode {
    let is_well = checks.all(|check| matches!(check.outcome, Outcome::Passed | Outcome::Skipped));
    if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
