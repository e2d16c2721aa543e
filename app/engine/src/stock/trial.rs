//! A model is used only once it has got a known sample right on this machine, in a worker of its own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use evidence::{Code, Fault};
use models::{Form, Kit, Model};
use serde::{Deserialize, Serialize};
use sources::Check;
use wire::{Errand, SensesRequest};

use super::Stock;
use crate::lane::ask_senses;
use crate::workers::{Worker, errand, executable};
use crate::{Result, machine};

const FILE: &str = ".self-check.json";
/// A machine that was short of memory for a moment should not lose a model for good.
const RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    /// Of the processor and the files that it holds for.
    stamp: String,
    at: SystemTime,
    pub passed: Option<Form>,
    pub failures: Vec<String>,
}

impl Stock {
    pub(super) fn verdict(&self, model: Model) -> Option<Verdict> {
        if matches!(model, Model::OnnxRuntime | Model::YtDlp | Model::YtDlpEjs) {
            return Some(Verdict {
                stamp: String::new(),
                at: SystemTime::now(),
                passed: Some(Form::default()),
                failures: Vec::new(),
            });
        }
        let written = || serde_json::from_slice(&fs::read(self.folder.path(model, FILE)).ok()?).ok();
        let verdict: Verdict = self.unwritten.lock().get(&model).cloned().or_else(written)?;
        let is_fresh = verdict.passed.is_some() || verdict.at.elapsed().is_ok_and(|ago| ago < RETRY_AFTER);
        (is_fresh && verdict.stamp == self.stamp(model, verdict.passed)).then_some(verdict)
    }

    fn stamp(&self, model: Model, form: Option<Form>) -> String {
        let folders = [Some(String::new()), form.map(Form::folder)].into_iter().flatten();
        let files =
            folders.flat_map(|folder| fs::read_dir(self.folder.path(model, &folder)).into_iter().flatten().flatten());
        let describe = |entry: fs::DirEntry| {
            let (name, found) = (entry.file_name().into_string().ok()?, fs::metadata(entry.path()).ok()?);
            (found.is_file() && !name.starts_with('.')).then(|| (name, found.len(), found.mtime(), found.mtime_nsec()))
        };
        let mut files = Vec::from_iter(files.filter_map(describe));
        files.sort();
        let (runtime, has_cuda) =
            (&Model::OnnxRuntime.entry().title, model != Model::OnnxRuntimeCuda && self.has_cuda());
        blake3::hash(format!("{} {runtime} {has_cuda} {files:?}", *machine::PROCESSOR).as_bytes()).to_string()
    }

    fn has_cuda(&self) -> bool {
        self.settings.cuda && self.passed_form(Model::OnnxRuntimeCuda).is_some()
    }

    /// So that it is tried again.
    pub fn forget_verdict(&self, model: Model) {
        self.unwritten.lock().remove(&model);
        let _ = fs::remove_file(self.folder.path(model, FILE));
    }

    /// For a model that is here. It fails if the model is off, or could not be tried.
    pub fn check(&self, model: Model) -> Result<()> {
        let verdict = self.verdict(model).map_or_else(|| self.try_now(model), Ok)?;
        let off = || {
            Code::ModelUnavailable.because(format!(
                "{} failed its self-check. {}",
                model.entry().title,
                verdict.failures.join(" ")
            ))
        };
        verdict.passed.map(drop).ok_or_else(off)
    }

    fn try_now(&self, model: Model) -> Result<Verdict> {
        executable()?;
        self.fetch(Model::OnnxRuntime, &|_| {})?;
        // Where the folder cannot be written, nobody can be changing it either.
        let _lock = self.folder.lock(model);
        if let Some(verdict) = self.verdict(model) {
            return Ok(verdict);
        }
        let is_rewritten = |form: Form| self.folder.path(model, &form.folder()).exists();
        let (passed, failures) =
            first_right(self.forms(model), is_rewritten, |form, afresh| self.try_form(model, form, afresh))?;
        if model.engine().is_some() {
            let _ = self.folder.remove_rewrites(model, passed);
        }
        let verdict = Verdict { stamp: self.stamp(model, passed), at: SystemTime::now(), passed, failures };
        if disk::replace(&self.folder.path(model, FILE), serde_json::json!(verdict).to_string().as_bytes()).is_err() {
            self.unwritten.lock().insert(model, verdict.clone());
        }
        Ok(verdict)
    }

    /// In the order in which they are preferred.
    fn forms(&self, model: Model) -> Vec<Form> {
        if model.engine().is_none() {
            return vec![Form::default()];
        }
        let (mut forms, tuned) = (Form::for_this_processor().to_vec(), self.tuning().map(|tuning| tuning.form));
        forms.sort_by_key(|&form| Some(form) != tuned);
        let is_for_gpu = self.has_cuda() && !matches!(model, Model::SenseVoice | Model::Parakeet);
        is_for_gpu.then_some(Form::Float).into_iter().chain(Form::narrow_for(model)).chain(forms).collect()
    }

    /// The outer error says that it could not be tried.
    pub(super) fn try_form(&self, model: Model, form: Form, afresh: bool) -> Result<Result<()>> {
        let folder = self.folder.path(model, &form.folder());
        if let Some(engine) = model.engine().filter(|_| afresh || !folder.exists()) {
            let _ = fs::remove_dir_all(&folder);
            // No form is much larger than the published files, but for floats made from eight bits.
            let _room = self.reserve(model.entry().bytes() * if form == Form::Float { 12 } else { 5 } / 4)?;
            match errand(&Errand::Rewrite { models: self.settings.models.clone(), engine, form }, None)
                .and_then(|errand| errand.finish())
            {
                Err(fault) if fault.code == Code::StorageError => {
                    return Err(Code::ModelUnavailable.because(fault.message));
                }
                Err(fault) => return Ok(Err(fault)),
                Ok(()) => {}
            }
        }
        // The runtime for CUDA is tried with a model that is always here.
        let tried = if model == Model::OnnxRuntimeCuda {
            self.fetch(Model::OcrSmall, &|_| {}).map(|()| Model::OcrSmall)?
        } else {
            model
        };
        let cuda = (tried != model || self.has_cuda()).then_some((Model::OnnxRuntimeCuda, Form::default()));
        let senses = Worker::senses(&self.settings, Kit::of(cuda.into_iter().chain([(tried, form)])));
        let attempt = || ask_senses(&senses, &mut None, &SensesRequest::Try(tried));
        Ok(attempt().or_else(|_: Fault| attempt()))
    }

    /// For `doctor`. It tries those that have not been.
    pub fn checks(&self) -> Vec<Check> {
        let mut here = Vec::from_iter(Model::all().filter(|&model| self.folder.has(model) && self.fits(model)));
        here.retain(|&model| model != Model::OnnxRuntimeCuda || self.settings.cuda);
        let mut checks = Vec::new();
        for &model in &here {
            let (result, name) = (self.check(model), format!("self-check of {}", model.entry().title));
            match (result, self.verdict(model)) {
                (Err(fault), _) => checks.push(Check::new(name, Err(fault))),
                (_, Some(Verdict { passed: Some(form), failures, .. })) if !failures.is_empty() => {
                    let detail = format!("{} It passed when rewritten anew with {form} weights.", failures.join(" "));
                    checks.push(Check::new(name, Ok(Some(detail))));
                }
                _ => {}
            }
        }
        if checks.is_empty() && !here.is_empty() {
            checks.push(Check::new(
                "self-check",
                Ok(Some("every model that is here gets its known sample right".into())),
            ));
        }
        checks
    }
}

/// The first form that passes, and what went wrong before it. Graphs that were there already may have been damaged since, so
/// they are written anew before their form is given up.
fn first_right(
    forms: Vec<Form>,
    is_rewritten: impl Fn(Form) -> bool,
    attempt: impl Fn(Form, bool) -> Result<Result<()>>,
) -> Result<(Option<Form>, Vec<String>)> {
    let mut failures = Vec::new();
    for form in forms {
        for afresh in [false, true].into_iter().take(if is_rewritten(form) { 2 } else { 1 }) {
            match attempt(form, afresh)? {
                Ok(()) => return Ok((Some(form), failures)),
                Err(fault) if failures.contains(&fault.message) => {}
                Err(fault) => failures.push(fault.message),
            }
        }
    }
    Ok((None, failures))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_that_is_wrong_however_often_it_is_written_gives_way_to_the_next() {
        let wrong = || Ok(Err(Code::ProcessingFailed.because("Wrong.")));
        let choose = |attempt: &dyn Fn(Form, bool) -> Result<Result<()>>| {
            first_right(vec![Form::Signed, Form::Unsigned], |_| true, attempt)
        };
        let signed_is_wrong = choose(&|form, _| if form == Form::Signed { wrong() } else { Ok(Ok(())) });
        assert_eq!(signed_is_wrong, Ok((Some(Form::Unsigned), vec!["Wrong.".to_owned()])));
        assert_eq!(choose(&|_, afresh| if afresh { Ok(Ok(())) } else { wrong() }).unwrap().0, Some(Form::Signed));
        assert_eq!(choose(&|_, _| wrong()).unwrap().0, None);
        assert!(choose(&|_, _| Err(Code::DiskFull.because("Full."))).is_err());
    }
}
