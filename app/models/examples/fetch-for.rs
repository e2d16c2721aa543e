//! `fetch-for CPU FOLDER`: the models for another kind of machine, for its image.

use models::Models;

fn main() -> Result<(), String> {
    let [_, cpu, folder] =
        <[String; 3]>::try_from(Vec::from_iter(std::env::args())).or(Err("usage: fetch-for CPU FOLDER"))?;
    models::set_architecture(cpu);
    Models::new(folder.into()).fetch_missing(|_| |_| {}, |fault| eprintln!("{fault}")).map_err(|fault| fault.message)
}
