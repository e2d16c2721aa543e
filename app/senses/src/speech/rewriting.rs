//! Writes a speech model's graphs beside its published files.

use std::fs;

use evidence::engines::SpeechEngine;
use models::{Form, Models};

use super::{attentive, graph};
use crate::{Result, SenseError};

/// The caller holds the model's lock. The folder gets its name only when it is whole.
pub fn rewrite(models: &Models, engine: SpeechEngine, form: Form) -> Result<()> {
    let (path, staging) = (|name: &str| models.path(engine.into(), name), form.folder() + ".part");
    let (folder, staging) = (path(&form.folder()), path(&staging));
    let unwritten = |error| SenseError::Unwritten(folder.clone(), error);
    fs::create_dir_all(&staging).map_err(unwritten)?;
    let keep_whole = |names: &[&str]| {
        let rewrite = |name: &&str| {
            graph::whole::rewrite(&path(name).with_extension("onnx"), form == Form::Signed, &staging, name)
        };
        names.iter().try_for_each(rewrite)
    };
    match engine {
        SpeechEngine::SenseVoice => keep_whole(&["model"]),
        SpeechEngine::Parakeet => keep_whole(&["encoder", "decoder", "joiner"]),
        _ => graph::build(models, &attentive::describe(models, engine)?.0, form, &staging),
    }
    .and_then(|()| Ok(fs::rename(&staging, &folder)?))
    .map_err(|error| if let SenseError::File(error) = error { unwritten(error) } else { error })
}
