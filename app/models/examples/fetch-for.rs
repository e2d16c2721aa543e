//! `fetch-for CPU FOLDER`: the models for another kind of machine, for its image.

use models::{Model, Models, Need};

fn main() -> Result<(), String> {
    let [_, cpu, folder] =
        <[String; 3]>::try_from(Vec::from_iter(std::env::args())).or(Err("usage: fetch-for CPU FOLDER"))?;
    models::set_architecture(cpu);
    let models = Models::new(folder.into());
    for model in Model::all().filter(|model| model.entry().need <= Need::Optional) {
        match models.fetch(model, &|_| {}) {
            Err(fault) if model.entry().need == Need::Always => return Err(fault.message),
            fetched => fetched.unwrap_or_else(|fault| eprintln!("{}", fault.message)),
        }
    }
    Ok(())
}
