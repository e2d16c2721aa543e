//! Showing and changing `settings.toml`. The rest of the file stays as the owner wrote it.

use super::{Settings, check, file_in, invalid, read, reading, variables, ways};
use crate::{Result, secrets};

/// It stands for a proxy's user name and password.
const MASK: &str = "•••";

/// None removes a setting.
pub type Change<'a> = (&'a str, Option<String>);

/// The settings as text for a form, whether or not they are valid.
pub struct Shown {
    table: toml::Table,
    overridden: Vec<String>,
}

impl Shown {
    /// Empty if it is not set.
    pub fn value(&self, key: &str) -> String {
        let text = self.text(key);
        login_in(key, &text).map_or(text.clone(), |login| text.replacen(&format!("{login}@"), &format!("{MASK}@"), 1))
    }

    /// What the owner means by a value that still has the mask in it.
    pub fn unmasked(&self, key: &str, typed: &str) -> String {
        login_in(key, &self.text(key)).map_or(typed.to_owned(), |login| typed.replacen(MASK, login, 1))
    }

    pub fn is_overridden(&self, key: &str) -> bool {
        self.overridden.iter().any(|overridden| overridden == key)
    }

    fn text(&self, key: &str) -> String {
        let plain = |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self.table.get(key) {
            Some(toml::Value::Array(items)) => Vec::from_iter(items.iter().map(plain)).join(", "),
            value => value.map(plain).unwrap_or_default(),
        }
    }
}

fn document_in(file: &std::path::Path) -> Result<toml_edit::DocumentMut> {
    read(file)?.parse().map_err(|error: toml_edit::TomlError| invalid(&format!("{file:?}"), error.message()))
}

fn login_in<'a>(key: &str, address: &'a str) -> Option<&'a str> {
    let (front, _) = address.rsplit_once('@').filter(|_| key.ends_with("_proxy"))?;
    Some(front.split_once("://").map_or(front, |(_, login)| login))
}

impl Settings {
    pub fn shown(&self) -> Result<Shown> {
        let mut shown = Shown { table: super::table_in(&file_in(&self.data))?, overridden: Vec::new() };
        for (_, key, text) in variables() {
            shown.table.insert(key.clone(), text.into());
            shown.overridden.push(key);
        }
        Ok(shown)
    }

    /// The file, without the user name and password of any proxy.
    pub(crate) fn without_logins(&self) -> Result<String> {
        let mut document = document_in(&file_in(&self.data))?;
        for (key, value) in document.iter_mut() {
            let address = value.as_str().unwrap_or_default();
            if let Some(login) = login_in(&key, address) {
                *value = toml_edit::value(address.replacen(&format!("{login}@"), "", 1));
            }
        }
        Ok(document.to_string())
    }

    /// Whether a server that started with these settings must start again to follow those.
    pub fn needs_restart_for(&self, other: &Self) -> bool {
        let fixed = |settings: &Self| {
            (
                (settings.threads, settings.speech_engine, settings.fetch_better_models, settings.cuda),
                settings.update_yt_dlp,
                settings.ways.lan_listen,
            )
        };
        fixed(self) != fixed(other) || self.sites != other.sites
    }

    /// Whether these values would be taken.
    pub fn check(changes: &[Change]) -> Result<()> {
        let values = changes.iter().filter_map(|(key, text)| Some((key, reading(key, ways::pasted(text.as_ref()?)))));
        values.into_iter().try_for_each(|(key, value)| {
            check(key, &value).map_err(|error| invalid(&format!("The setting {key}"), error))
        })
    }

    pub fn change(&self, changes: &[Change]) -> Result<()> {
        Self::check(changes)?;
        self.edit(|document| {
            for (key, text) in changes {
                match text {
                    Some(text) => {
                        document[key] =
                            reading(key, ways::pasted(text)).to_string().parse().map_err(|error| invalid(key, error))?
                    }
                    None => drop(document.remove(key)),
                }
            }
            Ok(())
        })
    }

    pub(crate) fn remember_folder(&self, folder: &str) -> Result<()> {
        self.edit_folders(|folders| {
            if folders.iter().all(|known| known.as_str() != Some(folder)) {
                folders.push(folder);
            }
        })
    }

    pub fn forget_folder(&self, folder: &str) -> Result<()> {
        self.edit_folders(|folders| folders.retain(|known| known.as_str() != Some(folder)))
    }

    fn edit_folders(&self, change: impl FnOnce(&mut toml_edit::Array)) -> Result<()> {
        self.edit(|document| {
            let folders = document.entry("library_folders").or_insert(toml_edit::value(toml_edit::Array::new()));
            folders.as_array_mut().map(change).ok_or_else(|| invalid("The setting library_folders", "it is not a list"))
        })
    }

    fn edit(&self, change: impl FnOnce(&mut toml_edit::DocumentMut) -> Result<()>) -> Result<()> {
        let (file, _one_at_a_time) = (file_in(&self.data), secrets::Secrets::of(&self.data).lock()?);
        let mut document = document_in(&file)?;
        change(&mut document)?;
        disk::replace(&file, document.to_string().as_bytes())
    }
}
