//! `models` and `models fetch`.

use engine::Settings;
use evidence::Fault;
use models::{Model, Models};

pub fn list(settings: &Settings) -> Result<(), Fault> {
    let models = Models::new(settings.models.clone());
    let row = |model: Model| {
        let (entry, state) = (model.entry(), if models.has(model) { "here" } else { "missing" });
        format!("{:<20} {state:<8} {:>3} MB  {}\n", model.to_string(), megabytes(model), entry.licence)
    };
    crate::print(&format!("In {}:\n{}", settings.models.display(), Model::all().map(row).collect::<String>()))
}

pub fn fetch(settings: &Settings) -> Result<(), Fault> {
    let begin = |model: Model| {
        eprintln!("Fetching {} ({} MB)", model.entry().title, megabytes(model));
        let bar = crate::progress::bar(model.entry().bytes());
        move |bytes| bar.set_position(bytes)
    };
    Models::new(settings.models.clone()).fetch_missing(begin, |why| eprintln!("{why}"))
}

fn megabytes(model: Model) -> u64 {
    model.entry().bytes().div_ceil(1_000_000)
}
