//! The version that came with the program, and those that updates have put beside it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use evidence::{Code, Fault};
use models::{Model, Models};
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use super::Program;
use super::python::Python;
use crate::Result;

const STATE: &str = "versions.json";

pub struct Versions {
    models: Models,
    pub(super) folder: PathBuf,
    python: OnceLock<Python>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Oldest first. The last is in use, and a rollback takes it off.
    pub updates: Vec<String>,
    /// Versions that the owner rolled back or that failed their trial, which only the owner installs again.
    pub shunned: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Installed {
    pub version: String,
    /// What a rollback would go back to.
    pub previous: Option<String>,
}

impl Versions {
    pub fn new(models: Models, folder: PathBuf) -> Self {
        Self { models, folder, python: OnceLock::new() }
    }

    /// Sets it up if it is not there yet.
    pub fn current(&self) -> Result<Program> {
        self.all()?.pop().ok_or_else(|| unusable("there is none"))
    }

    pub fn installed(&self) -> Result<Installed> {
        let mut versions = self.all()?.into_iter().rev().map(|program| program.version);
        Ok(Installed { version: versions.next().unwrap_or_default(), previous: versions.next() })
    }

    /// Oldest first. An update that a newer release of ours has overtaken is left out.
    fn all(&self) -> Result<Vec<Program>> {
        let bundled = self.bundled()?;
        let updates = self.state().updates.into_iter().filter(|version| is_newer(version, &bundled.version));
        let updates = Vec::from_iter(updates.filter_map(|version| self.program(self.folder.join(version)).ok()));
        Ok([vec![bundled], updates].concat())
    }

    fn bundled(&self) -> Result<Program> {
        let packages = [Model::YtDlp, Model::YtDlpEjs];
        let folder =
            self.models.path(Model::YtDlp, &packages.map(|package| package.entry().title.as_str()).join(" with "));
        if !folder.exists() {
            packages.iter().try_for_each(|&package| self.models.fetch(package, &|_| {}))?;
            let unpack = || {
                let staged = tempfile::tempdir_in(self.models.path(Model::YtDlp, ""))?;
                for package in packages {
                    extract(File::open(self.models.path(package, "package.whl"))?, staged.path())?;
                }
                // Another process may have got there first.
                fs::rename(staged.path(), &folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })
            };
            unpack().map_err(Fault::unwritable(&folder))?;
        }
        self.program(folder)
    }

    pub(super) fn program(&self, folder: PathBuf) -> Result<Program> {
        let source = fs::read_to_string(folder.join("yt_dlp/version.py")).map_err(unusable)?;
        let version = source.lines().find_map(|line| line.strip_prefix("__version__ = ")).unwrap_or_default();
        let version = version.trim_matches(['\'', '"']).to_owned();
        numbers(&version).ok_or_else(|| unusable("it names no version"))?;
        let python = self
            .python
            .get()
            .cloned()
            .or_else(Python::find)
            .ok_or_else(|| unusable("it needs Python 3.11 or newer"))?;
        self.python.get_or_init(|| python.clone()).compile(&folder);
        Ok(Program { python, folder, version })
    }

    pub(super) fn state(&self) -> State {
        fs::read(self.folder.join(STATE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Also removes the versions that it does not name.
    pub(super) fn save(&self, state: &State) -> Result<()> {
        let replace = || -> io::Result<()> {
            let staged = tempfile::NamedTempFile::new_in(&self.folder)?;
            serde_json::to_writer(&staged, state)?;
            // The unpacked files too, which must be whole before they are named.
            rustix::fs::syncfs(&staged)?;
            staged.persist(self.folder.join(STATE))?;
            let folders = fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.path().is_dir());
            let mut unused =
                folders.filter(|entry| !state.updates.iter().any(|version| entry.file_name() == **version));
            unused.try_for_each(|entry| fs::remove_dir_all(entry.path()))
        };
        replace().map_err(Fault::unwritable(&self.folder))
    }
}

pub(super) fn extract(zip: impl Read + Seek, folder: &Path) -> io::Result<()> {
    Ok(ZipArchive::new(zip)?.extract(folder)?)
}

pub(super) fn is_newer(version: &str, than: &str) -> bool {
    numbers(version) > numbers(than)
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|number| number.parse().ok()).collect()
}

fn unusable(why: impl ToString) -> Fault {
    Code::ModelUnavailable.because(format!("yt-dlp cannot be used: {}.", why.to_string()))
}
