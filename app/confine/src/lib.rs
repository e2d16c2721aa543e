//! Confines the code that meets strangers' bytes: Landlock says which files it may open, and seccomp which calls it may make.
//!
//! Both hold for the calling thread and all that it starts afterwards, and neither can be undone. A kernel that lacks one
//! runs without it, and [`Enforced`] says so.

mod calls;
pub mod memory;

use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

const NEWEST: ABI = ABI::V6;
const LIBRARIES: [&str; 6] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Freedom {
    /// It computes on the files and sockets that it is handed.
    Compute,
    /// It also opens files, to read.
    Read,
    /// It also writes files and starts programs.
    Run,
    /// Only Landlock holds it. NVIDIA's driver makes calls of every kind, and which ones is not published.
    AnyCall,
}

pub struct Confinement {
    pub freedom: Freedom,
    /// Files, and folders with all that is under them. Those that do not exist are passed over.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// With any, it may also make the requests of graphics, video and sound devices.
    pub devices: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct Enforced {
    pub landlock: bool,
    pub seccomp: bool,
}

impl Confinement {
    pub const COMPUTE: Self =
        Self { freedom: Freedom::Compute, readable: Vec::new(), writable: Vec::new(), devices: Vec::new() };

    /// Short of [`Freedom::AnyCall`], no socket can be made.
    pub fn apply(&self) -> io::Result<Enforced> {
        rustix::thread::set_no_new_privs(true)?;
        let status = self.restrict_files().map_err(io::Error::other)?;
        let seccomp = self.freedom < Freedom::AnyCall && calls::restrict(self.freedom, !self.devices.is_empty())?;
        Ok(Enforced { landlock: status != RulesetStatus::NotEnforced, seccomp })
    }

    fn restrict_files(&self) -> Result<RulesetStatus, landlock::RulesetError> {
        let extra = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let libraries = LIBRARIES
            .map(PathBuf::from)
            .into_iter()
            .chain(std::env::split_paths(&extra).filter(|path| path.is_absolute()));
        let readable = libraries.filter(|_| self.freedom > Freedom::Compute).chain(self.readable.iter().cloned());
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .handle_access(AccessNet::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(
                &self.devices,
                AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
            ))?
            // Libraries find their devices by listing it.
            .add_rules(path_beneath_rules(self.devices.first().map(|_| "/dev"), AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(
                &self.writable,
                AccessFs::from_all(NEWEST) & !(AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock),
            ))?;
        Ok(ruleset.restrict_self()?.ruleset)
    }
}
