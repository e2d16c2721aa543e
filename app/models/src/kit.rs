//! The models that a piece of work may use, and how they are run on this machine.

use std::collections::BTreeMap;

use evidence::engines::SpeechEngine;
use serde::{Deserialize, Serialize};

use crate::Model;

evidence::named! {
    /// How a speech model's weights are rewritten. Other models run as they were published.
    pub enum Form ("form") {
        #[default]
        Unsigned = "unsigned",
        Signed = "signed",
        /// Signed, in seven bits.
        Narrow = "narrow",
        /// The encoder's are floats, which a GPU needs.
        Float = "float",
    }
}

impl Form {
    /// Those that can be right on this processor, the likely quickest first. Without VNNI, x86 multiplies signed weights
    /// with an instruction that saturates now and then, which a short sample might not show.
    pub fn for_this_processor() -> &'static [Self] {
        #[cfg(target_arch = "x86_64")]
        return match is_x86_feature_detected!("avxvnni") || is_x86_feature_detected!("avx512vnni") {
            true => &[Self::Signed, Self::Unsigned],
            false => &[Self::Unsigned],
        };
        #[cfg(not(target_arch = "x86_64"))]
        &[Self::Unsigned, Self::Signed]
    }

    /// On such a processor narrow weights are a third quicker than unsigned ones. They are as good only where they are made
    /// from the original floats.
    pub fn narrow_for(model: Model) -> Option<Self> {
        let is_original = matches!(model, Model::WhisperSmall | Model::WhisperMedium | Model::WhisperTurbo);
        (is_original && !Self::for_this_processor().contains(&Self::Signed)).then_some(Self::Narrow)
    }

    /// In the model's folder. Raise the number when the graphs change.
    pub fn folder(self) -> String {
        format!("{REWRITTEN}2-{self}")
    }
}

pub(crate) const REWRITTEN: &str = "rewritten-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kit {
    pub models: BTreeMap<Model, Form>,
    /// How many callers may be at work at once.
    pub lanes: usize,
    /// Threads besides its own that a call may use.
    pub helpers: usize,
    /// How many pieces of speech are decoded side by side.
    pub batch: usize,
    /// What the models may take together, in MB.
    pub memory: u64,
}

impl Kit {
    /// For one model at a time.
    pub fn of(models: impl IntoIterator<Item = (Model, Form)>) -> Self {
        Self { models: models.into_iter().collect(), lanes: 1, helpers: 0, batch: usize::MAX, memory: 0 }
    }

    pub fn has(&self, model: impl Into<Model>) -> bool {
        self.models.contains_key(&model.into())
    }

    pub fn first_of(&self, engines: Vec<SpeechEngine>) -> Option<SpeechEngine> {
        engines.into_iter().find(|&engine| self.has(engine))
    }

    /// How many copies of a speech model's graph may be loaded. Two lanes are seldom in the same graph of a small model
    /// at once, but they spend most of their time in a large one.
    pub fn copies(&self, model: Model) -> usize {
        let room = (self.memory / 2).checked_div(model.entry().memory);
        room.map_or(self.lanes.div_ceil(2), |room| (room as usize).clamp(1, self.lanes))
    }
}
