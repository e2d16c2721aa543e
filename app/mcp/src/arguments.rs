//! Reading the tools' arguments, and describing them to hosts.

use std::str::FromStr;
use std::sync::Arc;

use evidence::{Code, Fault};
use rmcp::model::JsonObject;
use rmcp::schemars::JsonSchema;
use rmcp::schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Hosts abandon a call at about 60 s.
pub const LONGEST_WAIT: f64 = 40.0;
pub const LONGEST_QUESTION: usize = 2000;

pub fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Fault> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        // It may quote what was sent, at any length. What was expected comes at the end.
        let why = Vec::from_iter(error.to_string().chars());
        let why = if why.len() > 600 { [&why[..200], &['…'], &why[why.len() - 300..]].concat() } else { why };
        invalid(format!("The arguments are not valid: {}.", String::from_iter(why)))
    })
}

/// An argument that is written as a string. Models often send an empty one for "none".
pub fn given<T: FromStr<Err = Fault>>(text: &Option<String>) -> Result<Option<T>, Fault> {
    filled(text).map(str::parse).transpose()
}

pub fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// A cursor that counts the items of earlier pages.
pub fn offset(cursor: &Option<String>) -> Result<usize, Fault> {
    filled(cursor)
        .map_or(Ok(0), str::parse)
        .map_err(|_| invalid("The cursor must be the next_cursor of an earlier reply."))
}

pub fn question(question: &Option<String>) -> Result<Option<&str>, Fault> {
    match filled(question) {
        Some(long) if long.chars().count() > LONGEST_QUESTION => {
            Err(invalid("question may have at most 2000 characters."))
        }
        question => Ok(question),
    }
}

pub fn invalid(message: impl Into<String>) -> Fault {
    Code::InvalidArgument.because(message)
}

/// Flat, with one type for each property: some hosts accept nothing else.
pub fn schema<T: JsonSchema>() -> Arc<JsonObject> {
    let schema = SchemaSettings::draft2020_12()
        .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
        .into_generator()
        .into_root_schema_for::<T>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.remove("title");
    let properties =
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.remove("format");
        // That an unsigned number is not negative is not worth the tokens.
        property.retain(|name, value| name != "minimum" || *value != 0);
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), first);
        }
    }
    Arc::new(schema)
}
