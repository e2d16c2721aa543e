//! `doctor`.

use std::process::ExitCode;

use engine::{Check, Client, Outcome};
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

pub fn run(client: &Client, arguments: &Arguments) -> Result<ExitCode, Fault> {
    let diagnosis = client.doctor(arguments.live)?;
    let rows = |checks: &[Check]| checks.iter().map(row).collect::<String>();
    let sites = match diagnosis.sites.first() {
        Some(first) => format!("The sites, as tried on {}:\n{}", first.at, rows(&diagnosis.sites)),
        None => "The sites have not been tried from this network; `doctor --live` does that.\n".to_owned(),
    };
    crate::print(&match arguments.json {
        true => serde_json::json!(diagnosis).to_string() + "\n",
        false => rows(&diagnosis.checks) + "\n" + &sites,
    })?;
    let mut fresh = diagnosis.checks.iter().chain(diagnosis.sites.iter().filter(|_| arguments.live));
    let is_well = fresh.all(|check| matches!(check.outcome, Outcome::Passed | Outcome::Skipped));
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn row(Check { name, outcome, error_code, detail, .. }: &Check) -> String {
    let code = error_code.map(|code| format!(" ({code})")).unwrap_or_default();
    format!("{outcome:<8} {name}: {detail}{code}\n")
}
