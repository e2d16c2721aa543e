//! Gets the better models that a video calls for, and says so meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evidence::engines::{Routing, SpeechEngine};
use evidence::record::Warning;
use evidence::{Record, Time};
use models::Model;

use super::{Standing, Stock};

/// The code of the warning that a better model is to come.
pub const STAND_IN: &str = "stand_in_model";
/// Less of a second language may be a mistake of the ear, and is not worth a download.
const SHORTEST_SECOND_LANGUAGE: Time = Time::secs(10);

/// Models that would do better than what was used, best first. One of them is enough.
pub struct Wish {
    models: Vec<Model>,
    stand_in: Option<SpeechEngine>,
}

impl Wish {
    pub fn for_speech(routing: Routing, used: SpeechEngine, language: &str) -> Self {
        Self {
            models: routing.better_than(used, language).into_iter().map(Model::from).collect(),
            stand_in: Some(used),
        }
    }

    pub fn all_of(record: &Record, routing: Routing) -> Vec<Self> {
        let mut spoken = BTreeMap::<(&str, SpeechEngine), Time>::new();
        for (line, engine) in record.speech.iter().filter_map(|line| Some((line, line.engine?))) {
            let total = spoken.entry((&line.language, engine)).or_default();
            *total = *total + line.span().length();
        }
        spoken.retain(|&(language, _), total| {
            *total >= SHORTEST_SECOND_LANGUAGE || record.language.as_deref() == Some(language)
        });
        // Which script unread text is in, only its reader can tell.
        let readers = Model::SCRIPT_READERS.into_iter().filter(|&reader| {
            !record.coverage.unread_text.is_empty()
                || record.language.as_deref().and_then(Model::script_reader) == Some(reader)
        });
        let speech = spoken.into_keys().map(|(language, used)| Self::for_speech(routing, used, language));
        speech.chain(readers.map(|reader| Self { models: vec![reader], stand_in: None })).collect()
    }
}

impl Stock {
    /// Fetches and checks it, on a thread of its own.
    pub fn want(self: &Arc<Self>, wish: &Wish) {
        if self.next_for(&wish.models).is_some() && self.wanted.lock().insert(wish.models.clone()) {
            let (stock, models) = (self.clone(), wish.models.clone());
            std::thread::spawn(move || {
                stock.get_one_of(&models);
                stock.wanted.lock().remove(&models);
            });
        }
    }

    /// For the owner's asking, which overrules an earlier removal or failure.
    pub fn fetch_in_background(self: &Arc<Self>, model: Model) {
        let stock = self.clone();
        std::thread::spawn(move || stock.get_anew(model, &|_| {}).unwrap_or_else(disk::log::line));
    }

    pub fn get_anew(&self, model: Model, progress: &dyn Fn(u64)) -> crate::Result<()> {
        if let Standing::Off(_) = self.standing(model) {
            self.forget_verdict(model);
        }
        self.folder.forget_refusals(model);
        self.fetch(model, progress).and_then(|()| self.check(model))
    }

    /// Waits until what a record calls for is here or cannot be had.
    pub fn get_for(&self, record: &Record) {
        let wishes = Wish::all_of(record, Routing { depth: record.depth, fixed: self.settings.speech_engine });
        wishes.iter().for_each(|wish| self.get_one_of(&wish.models));
    }

    fn get_one_of(&self, models: &[Model]) {
        let mut left = models;
        while let Some(model) = self.next_for(left) {
            left = &left[left.iter().position(|&other| other == model).unwrap_or(0)..];
            let Err(fault) = self.fetch(model, &|_| {}).and_then(|()| self.check(model)) else { return };
            disk::log::line(fault);
            left = &left[1..];
        }
    }

    fn is_usable(&self, model: Model) -> bool {
        self.fits(model) && self.standing(model) == Standing::Ready
    }

    /// The best that may yet be had, unless a better one is ready.
    fn next_for(&self, models: &[Model]) -> Option<Model> {
        let may_be_had = |&model: &Model| match self.standing(model) {
            Standing::Missing => self.is_fetched_unasked(model) && self.folder.why_unreachable(model).is_none(),
            standing => matches!(standing, Standing::Fetching(_) | Standing::Untried),
        };
        models
            .iter()
            .copied()
            .filter(|&model| self.fits(model))
            .take_while(|&model| !self.is_usable(model))
            .find(may_be_had)
    }

    pub(super) fn is_fetched_unasked(&self, model: Model) -> bool {
        self.settings.fetch_better_models && !self.folder.is_declined(model)
    }

    /// Starts getting what a record calls for. `read_with` has the script readers that its job has had. Nothing is said of a
    /// model that the owner does not want, or that the machine has no room for.
    pub(crate) fn provide_for(self: &Arc<Self>, record: &mut Record, routing: Routing, read_with: &BTreeSet<Model>) {
        for wish in Wish::all_of(record, routing) {
            self.want(&wish);
            let lack = match wish.stand_in {
                Some(engine) => format!("{} stood in for a better speech model.", engine.title()),
                None if record.coverage.unread_text.is_empty() || read_with.contains(&wish.models[0]) => continue,
                None => "Another model may read the text that was left unread.".to_owned(),
            };
            let warning =
                self.prospect(&wish.models).map(|prospect| Warning::new(STAND_IN, format!("{lack} {prospect}")));
            record.warnings.extend(warning.filter(|warning| !record.warnings.contains(warning)));
        }
    }

    fn prospect(&self, models: &[Model]) -> Option<String> {
        let why_not = |&model: &Model| match self.standing(model) {
            Standing::Off(_) => Some(format!("{} failed its self-check; doctor says why.", model.entry().title)),
            _ => self.folder.why_unreachable(model).filter(|_| self.is_fetched_unasked(model)),
        };
        match (self.next_for(models), models.iter().find(|&&model| self.is_usable(model))) {
            (Some(coming), _) => {
                Some(format!("{} is being fetched; starting the analysis again later uses it.", coming.entry().title))
            }
            (_, Some(here)) => {
                Some(format!("{} is here now; starting the analysis again uses it.", here.entry().title))
            }
            _ => models.iter().filter(|&&model| self.fits(model)).find_map(why_not),
        }
    }
}
