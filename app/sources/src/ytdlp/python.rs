//! The interpreter that runs yt-dlp.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Compiling all of the other sites' extractors would take ten times as long.
const OTHER_SITES: &str = "/yt_dlp/extractor/(?!youtube|bilibili|common|generic|lazy_extractors|extractors|openload|_)";

#[derive(Clone)]
pub struct Python {
    /// The program itself, since a wrapper on the path would not work in a cleared environment.
    pub executable: PathBuf,
    /// Its libraries are under this.
    pub prefix: PathBuf,
    /// What its compiled files are named by.
    tag: String,
}

impl Python {
    pub fn find() -> Option<Self> {
        const QUESTION: &str = "import json, os, sys; assert sys.version_info >= (3, 11); \
            print(json.dumps([os.path.realpath(sys.executable), sys.base_prefix, sys.implementation.cache_tag]))";
        ["/usr/bin/python3", "python3"].into_iter().find_map(|name| {
            let answer = Command::new(name).args(["-I", "-S", "-c", QUESTION]).output().ok()?;
            serde_json::from_slice(&answer.stdout).ok().map(|(executable, prefix, tag)| Self {
                executable,
                prefix,
                tag,
            })
        })
    }

    /// It halves the time that each run takes to start, and a confined run cannot do it for itself.
    pub fn compile(&self, folder: &Path) {
        if !folder.join(format!("yt_dlp/__pycache__/webvtt.{}.pyc", self.tag)).exists() {
            let options = ["-I", "-S", "-m", "compileall", "-qq", "-x", OTHER_SITES];
            let _ = Command::new(&self.executable).args(options).arg(folder).output();
        }
    }
}
