//! Checks this machine, and on request the real sites from it.

use std::fs;
use std::process::Command;

use evidence::matching::one_line;
use evidence::signal::Sound;
use evidence::{Code, Fault, Size, Span, Time};
use models::{Model, Need};
use sources::{Ask, Check};
use wire::{DecoderRequest, Framing, Grab, Grabbed};

use crate::engine::Engine;
use crate::lane::{Connections, Lane};
use crate::linking::Revisit;
use crate::supplier::Supplier;
use crate::workers::{Input, Worker};
use crate::{Diagnosis, Result};

const LIVE_RESULTS: &str = "live-checks.json";

impl Engine {
    pub fn doctor(&self, live: bool) -> Result<Diagnosis> {
        let (data, record) = (&self.settings.data, self.settings.data.join(LIVE_RESULTS));
        let writable = tempfile::tempfile_in(data).map(|_| data.display().to_string()).map_err(Fault::unwritable(data));
        let checks = [
            ("data folder", writable),
            ("yt-dlp", self.sites.yt_dlp().map(|installed| installed.version)),
            ("models", self.check_models()),
            ("QuickJS", self.check_scripts()),
            ("confinement", self.check_confinement()),
            ("disk", self.check_room().map(|()| format!("{} free", disk::size(self.store.disk.space().0)))),
        ];
        let mut checks = Vec::from_iter(checks.map(|(name, result)| Check::new(name, result.map(Some))));
        checks.extend(self.stock.checks());
        let untuned =
            || vec![Check::skipped("tuning", "not done on this hardware; an idle server does it, and so does `tune`")];
        checks.extend(self.stock.tuning().map_or_else(untuned, |tuning| tuning.checks()));
        checks.push(self.check_picture_test());
        if live {
            let results = self.sites.check_live(|ask| self.check_streams(ask))?;
            fs::write(&record, serde_json::json!(results).to_string()).map_err(Fault::unwritable(&record))?;
        }
        let sites = fs::read(record).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Ok(Diagnosis { checks, sites })
    }

    pub fn check_models(&self) -> Result<String> {
        let missing = Model::all().filter(|&model| model.entry().need == Need::Always && !self.stock.folder.has(model));
        match Vec::from_iter(missing.map(|model| model.to_string())).join(", ") {
            none if none.is_empty() => Ok("all that are needed are here".to_owned()),
            missing => {
                Err(Code::ModelUnavailable.because(format!("Missing: {missing}; run `video-evidence models fetch`.")))
            }
        }
    }

    fn check_scripts(&self) -> Result<String> {
        let run = || {
            let script = tempfile::NamedTempFile::new()?;
            fs::write(&script, "console.log([...'abc'].reverse().join(''))")?;
            Command::new(&self.settings.sites.script_runtime).arg("--script").arg(script.path()).output()
        };
        match run() {
            Ok(output) if output.stdout == b"cba\n" => Ok("runs scripts".to_owned()),
            _ => Err(Code::ProcessingFailed.because("video-evidence-worker is missing or does not run.")),
        }
    }

    /// A worker confines itself, and then tries what it should be unable to do.
    fn check_confinement(&self) -> Result<String> {
        let (program, file) = (crate::workers::executable()?, self.settings.data.join(store::FILE));
        match Command::new(program).arg("try-confinement").args([&self.settings.models, &file]).output() {
            Ok(output) if output.status.success() && output.stdout.is_empty() => {
                Ok("workers can open no socket, and no file of yours".to_owned())
            }
            Ok(output) => Err(Code::ProcessingFailed
                .because(one_line(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat())))),
            Err(error) => Err(crate::workers::crashed(&error)),
        }
    }

    /// A frame and a second of sound from the middle, which shows whether the index and the frames agree on the time.
    fn check_streams(&self, ask: &Ask) -> Result<String> {
        let visit = || self.visit_unrecorded(ask, 0, Revisit::default());
        let visit = visit().and_then(|first| self.sites.forget_streams(&first.remote).map(|()| first))?;
        let (decoder, at) =
            (Worker::decoder(Input::Link(Supplier::new(&self.sites, &visit.remote))), visit.probe.duration / 2);
        let mut lane = Lane { decoder: &decoder, senses: &self.senses, connections: &mut Connections::default() };
        let framing = Framing { cell: Size::new(64, 64), crop: None };
        let frame: Grabbed =
            lane.decode(&DecoderRequest::Grab { frames: Grab::Exactly(vec![at]), framing, read: None, threads: 1 })?;
        lane.decode::<Sound>(&DecoderRequest::Sound { span: Span::new(at, at + Time::secs(1)), track: None })?;
        match frame.stills.first().map(|still| still.at) {
            Some(found) if found.distance(at) <= Time::secs(1) => Ok(format!("decoded picture and sound at {at}")),
            _ => Err(Code::ProcessingFailed.because(format!("The frame fetched for {at} has another time."))),
        }
    }
}
