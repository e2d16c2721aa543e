//! The data folder's `secrets/`, which only its owner can read, and the keys for services.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use evidence::{Code, Fault};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::settings::ways::{is_word, pasted};

const FORMAT: u32 = 1;

/// By [`Service`].
static FROM_ENVIRONMENT: [OnceLock<Adopted>; 2] = [const { OnceLock::new() }; 2];

pub struct Secrets(PathBuf);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    value: T,
}

#[derive(Clone, Copy)]
pub enum Service {
    Tunnel,
    Describer,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key(String);

/// A key goes only to the address that it was given for.
#[derive(Serialize, Deserialize)]
struct BoundKey {
    url: String,
    key: Key,
}

struct Adopted {
    text: String,
    url: OnceLock<String>,
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Tunnel, Self::Describer];

    pub fn variable(self) -> &'static str {
        ["CONTROL_PLANE_API_KEY", "VIDEO_EVIDENCE_DESCRIBE_KEY"][self as usize]
    }

    /// Keeps what its variable held, so that the variable can be removed before any child inherits it.
    pub fn adopt(self, text: String) {
        FROM_ENVIRONMENT[self as usize].get_or_init(|| Adopted { text, url: OnceLock::new() });
    }

    /// For a server that starts itself again.
    pub fn adopted(self) -> Option<&'static str> {
        FROM_ENVIRONMENT[self as usize].get().map(|adopted| adopted.text.as_str())
    }

    fn file(self) -> &'static str {
        ["tunnel-key", "describer-key"][self as usize]
    }
}

impl Key {
    pub fn new(text: &str, service: Service) -> Result<Self> {
        let key = pasted(text).trim_start_matches("Bearer ");
        let problem = match service {
            Service::Tunnel if key.starts_with("sk-admin-") => {
                "That is an admin key; make a restricted one with Tunnels Read and Use."
            }
            Service::Tunnel if key.starts_with("tunnel_") => "That is the tunnel's id, and not the key.",
            Service::Tunnel if !is_word(key) => "The key may hold only letters, digits, - and _; copy it again.",
            _ if key.is_empty() || !key.bytes().all(|c| c.is_ascii_graphic()) => {
                "The key is empty or holds a space; copy it again."
            }
            _ => return Ok(Self(key.to_owned())),
        };
        Err(Code::InvalidSetting.because(problem))
    }

    /// For the `Authorization` header, and nothing else.
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.0)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
}

impl Secrets {
    pub fn of(data: &Path) -> Self {
        Self(data.join("secrets"))
    }

    pub fn key(&self, service: Service, url: &str) -> Result<Option<Key>> {
        match FROM_ENVIRONMENT[service as usize].get() {
            Some(adopted) if adopted.url.get_or_init(|| url.to_owned()) == url => {
                Key::new(&adopted.text, service).map(Some)
            }
            _ => Ok(self.read::<BoundKey>(service.file())?.filter(|bound| bound.url == url).map(|bound| bound.key)),
        }
    }

    pub fn set_key(&self, service: Service, url: &str, key: Option<Key>) -> Result<()> {
        match (key, self.path(service.file())) {
            (Some(key), _) => self.write(service.file(), &BoundKey { url: url.to_owned(), key }),
            (None, path) if path.exists() => fs::remove_file(&path).map_err(Fault::unwritable(&path)),
            (None, _) => Ok(()),
        }
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        // A parser's message could quote the secret.
        let unreadable =
            |why: &dyn fmt::Display| Code::StorageError.because(format!("{path:?} cannot be read: {why}."));
        match fs::read(&path).map(|bytes| serde_json::from_slice::<Stored<T>>(&bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(&error)),
            Ok(Ok(Stored { format: FORMAT, value })) => Ok(Some(value)),
            Ok(_) => Err(unreadable(&"it is damaged, or from a newer version")),
        }
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let text = serde_json::json!(Stored { format: FORMAT, value }).to_string();
        self.make_folder().and_then(|_| disk::replace(&self.path(name), text.as_bytes()))
    }

    /// While it is held, no other process that takes it changes a secret.
    pub fn lock(&self) -> Result<File> {
        let folder = self.make_folder()?;
        folder.lock().map(|()| folder).map_err(Fault::unwritable(&self.0))
    }

    fn make_folder(&self) -> Result<File> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .and_then(|()| File::open(&self.0))
            .map_err(Fault::unwritable(&self.0))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(name).with_extension("json")
    }
}
