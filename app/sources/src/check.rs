//! One line of what `doctor` reports.

use chrono::{DateTime, SubsecRound, Utc};
use evidence::{Code, Fault};
use serde::{Deserialize, Serialize};

use crate::Result;

evidence::named! {
    pub enum Outcome ("outcome") {
        Passed = "passed",
        /// The site or the network turned this machine away, so nothing is known of the step itself.
        Blocked = "blocked",
        Failed = "failed",
        #[default]
        Skipped = "skipped",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub at: DateTime<Utc>,
    pub error_code: Option<Code>,
    pub detail: String,
}

impl Check {
    pub fn table(checks: &[Self]) -> String {
        let row = |Self { name, outcome, error_code, detail, .. }: &Self| {
            let code = error_code.map(|code| format!(" ({code})")).unwrap_or_default();
            format!("{outcome:<8} {name}: {detail}{code}\n")
        };
        checks.iter().map(row).collect()
    }

    pub fn skipped(name: impl Into<String>, why: impl Into<String>) -> Self {
        Self { detail: why.into(), ..Self::new(name, Ok(None)) }
    }

    /// `Ok(None)` is a step that could not be tried.
    pub fn new(name: impl Into<String>, result: Result<Option<String>>) -> Self {
        let (outcome, error_code, detail) = match result {
            Ok(Some(detail)) => (Outcome::Passed, None, detail),
            Ok(None) => (Outcome::Skipped, None, "there was nothing to try it on".to_owned()),
            Err(Fault { code, message }) if code.is_block() || code == Code::GeoBlocked => {
                (Outcome::Blocked, Some(code), message)
            }
            Err(Fault { code, message }) => (Outcome::Failed, Some(code), message),
        };
        Self { name: name.into(), outcome, at: Utc::now().trunc_subsecs(0), error_code, detail }
    }
}
