//! `models` and `tune`.

use std::path::PathBuf;
use std::time::Duration;

use engine::{Check, Settings, Standing, Stock};
use evidence::{Fault, Record};
use models::{Model, Need};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch and check these models, or those that every analysis needs
    Fetch { names: Vec<Model> },
    /// Copy in the models whose files lie anywhere in a folder
    Import { folder: PathBuf },
    /// Remove a model. It is not fetched again until you ask for it
    Remove { name: Model },
}

pub fn run(settings: &Settings, command: Option<Command>) -> Result<(), Fault> {
    let stock = Stock::new(settings);
    match command {
        None => crate::print(&format!(
            "In {}:\n{}",
            settings.models.display(),
            String::from_iter(Model::all().map(|model| row(&stock, model)))
        )),
        Some(Command::Fetch { names }) if names.is_empty() => fetch_usual(&stock),
        Some(Command::Fetch { names }) => names.into_iter().try_for_each(|model| fetch(&stock, model)),
        Some(Command::Import { folder }) => {
            let imported = stock.import(&folder)?;
            crate::print(&String::from_iter(
                imported.iter().map(|model| format!("Imported {}.\n", model.entry().title)),
            ))
        }
        Some(Command::Remove { name }) => stock.remove(name),
    }
}

pub fn tune(settings: &Settings) -> Result<(), Fault> {
    eprintln!("Measuring, for up to a minute. Other work on this machine would spoil it.");
    crate::print(&Check::table(&Stock::new(settings).tune(&|| false)?.checks()))
}

fn row(stock: &Stock, model: Model) -> String {
    let state = match stock.standing(model) {
        Standing::Missing => "missing",
        Standing::Fetching(_) => "fetching",
        Standing::Untried | Standing::Ready => "here",
        Standing::Off(_) => "off",
    };
    format!("{:<20} {state:<8} {:>4} MB  {}\n", model.to_string(), megabytes(model), model.entry().licence)
}

/// So that a first analysis has the optional models too. What cannot be had is reported by the job that needs it.
pub fn fetch_missing(settings: &Settings) {
    let stock = Stock::new(settings);
    stock.missing().into_iter().for_each(|model| drop(fetch(&stock, model)));
}

fn fetch_usual(stock: &Stock) -> Result<(), Fault> {
    for model in stock.usual() {
        let is_needed = model.entry().need == Need::Always;
        let fetched = match stock.standing(model) {
            Standing::Missing if !is_needed && stock.why_unreachable(model).is_some() => continue,
            Standing::Off(_) => stock.check(model),
            _ => fetch(stock, model),
        };
        match fetched {
            Err(fault) if !is_needed => eprintln!("{}", fault.message),
            fetched => fetched?,
        }
    }
    Ok(())
}

fn fetch(stock: &Stock, model: Model) -> Result<(), Fault> {
    let bar = crate::progress::bar(model.entry().bytes());
    if let Standing::Missing | Standing::Fetching(_) = stock.standing(model) {
        eprintln!("Fetching {} ({} MB)", model.entry().title, megabytes(model));
    }
    stock.get_anew(model, &|bytes| bar.set_position(bytes))
}

/// Waits for the better models that a record calls for, whichever process fetches them.
pub fn await_better(stock: &Stock, record: &Record) {
    std::thread::scope(|scope| {
        let (getting, bar, mut announced) = (scope.spawn(|| stock.get_for(record)), crate::progress::bar(100), None);
        while !getting.is_finished() {
            let fetching =
                |model| if let Standing::Fetching(share) = stock.standing(model) { Some((model, share)) } else { None };
            if let Some((model, share)) = Model::all().find_map(fetching).filter(|&(_, share)| share > 0) {
                if announced.replace(model) != Some(model) {
                    let title = &model.entry().title;
                    bar.suspend(|| {
                        eprintln!(
                            "Fetching {title} ({} MB), which does better with this video. This happens once.",
                            megabytes(model)
                        )
                    });
                }
                bar.set_position(share);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    });
}

fn megabytes(model: Model) -> u64 {
    model.entry().bytes().div_ceil(1_000_000)
}
