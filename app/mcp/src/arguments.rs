//! The tools' arguments. The comments on the fields are what assistants read.

use std::sync::Arc;
use std::time::Duration;

use evidence::{Code, Fault};
use rmcp::model::JsonObject;
use rmcp::schemars::generate::SchemaSettings;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Hosts abandon a call at about 60 s.
const LONGEST_WAIT: f64 = 40.0;
const USUAL_WAIT: f64 = 25.0;
const LONGEST_QUESTION: usize = 2000;
const MOST_LANGUAGES: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The video or sound file: its path, its name in the library, or the video_id of an earlier reply.
    pub url: String,
    /// What you want to know. It only picks out the lines listed under `relevant`.
    #[schemars(length(max = LONGEST_QUESTION))]
    pub question: Option<String>,
    /// quick: speech, and text on 12 frames. standard (default): all text on screen, shots, 24 frames. deep: twice as many looks, 48 frames.
    #[schemars(extend("enum" = ["quick", "standard", "deep"]))]
    pub depth: Option<String>,
    /// Give exactly one code, such as "en" or "zh", to fix the spoken language. Otherwise it is detected.
    #[schemars(length(max = MOST_LANGUAGES))]
    pub transcript_languages: Option<Vec<String>>,
    /// Fewer frames on the contact sheet than the depth gives.
    #[schemars(range(min = 4, max = 48))]
    pub max_frames: Option<usize>,
    /// Analyse again although the result is stored. Default false.
    pub force_refresh: Option<bool>,
    /// How long to wait for the analysis before returning what is ready. Default 25.
    #[schemars(range(min = 0, max = LONGEST_WAIT))]
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// The video_id from start_video_analysis.
    #[serde(alias = "video_id", alias = "analysis_id")]
    pub job_id: String,
    /// Whether the first page comes with the contact sheets, as images. Default true.
    pub include_contact_sheets: Option<bool>,
    /// The next_cursor of the page before.
    pub cursor: Option<String>,
    /// What you want to know. It only picks out the lines listed under `relevant`.
    #[schemars(length(max = LONGEST_QUESTION))]
    pub question: Option<String>,
    /// Which analysis, if the video has several. Default: the one last started.
    #[schemars(extend("enum" = ["quick", "standard", "deep"]))]
    pub depth: Option<String>,
    /// How long to wait for the analysis before returning what is ready. Default 25.
    #[schemars(range(min = 0, max = LONGEST_WAIT))]
    pub wait_seconds: Option<f64>,
}

impl Start {
    pub fn language(&self) -> Result<Option<&str>, Fault> {
        match self.transcript_languages.as_deref().unwrap_or_default() {
            [only] => Ok(Some(only)),
            many if many.len() > MOST_LANGUAGES => Err(invalid("transcript_languages may hold at most 10 codes.")),
            _ => Ok(None),
        }
    }
}

pub fn wait(seconds: Option<f64>) -> Result<Duration, Fault> {
    let seconds = Some(seconds.unwrap_or(USUAL_WAIT)).filter(|seconds| (0.0..=LONGEST_WAIT).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| invalid("wait_seconds must be from 0 to 40."))
}

pub fn question(question: &Option<String>) -> Result<Option<&str>, Fault> {
    match question.as_deref() {
        Some(long) if long.chars().count() > LONGEST_QUESTION => {
            Err(invalid("question may have at most 2000 characters."))
        }
        question => Ok(question),
    }
}

pub fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Fault> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let why: String = error.to_string().chars().take(400).collect();
        invalid(&format!("The arguments are not valid: {why}."))
    })
}

fn invalid(message: &str) -> Fault {
    Code::InvalidArgument.because(message)
}

/// Flat, with one type for each property: some hosts accept nothing else.
pub fn schema<T: JsonSchema>() -> Arc<JsonObject> {
    let schema = SchemaSettings::draft2020_12()
        .with(|settings| settings.meta_schema = None)
        .into_generator()
        .into_root_schema_for::<T>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.remove("title");
    let properties =
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.remove("format");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), first);
        }
    }
    Arc::new(schema)
}
